// The host side of swapped_gemm.cuh, for the families that build on it.
#pragma once

#include "backends/cuda/families/gemm/operands.h"
#include "backends/cuda/families/gemm/swapped_config.h"

namespace taut::cuda {

/// Those in which a block takes one tile, of `most_rows` or half as many.
std::vector<gemm::SwappedConfig> small_swapped_tilings(int most_rows);

/// Takes `tilings` with all but their stages, and gives the `most` of which a rough model expects
/// most, best first. `wgmma_cycles` is what 64 columns take for 32 bytes of each row of X.
std::vector<gemm::SwappedConfig> shortlist_swapped_configs(
    const KernelRequest& request, const GemmOperands& operands,
    const std::vector<gemm::SwappedConfig>& tilings, int most,
    const std::function<double(int tile_m)>& wgmma_cycles);

/// Adds the rest of the members to a source that has those of the class template `weights`.
/// `launch` has the name, and the weights' tensor map if there is one.
KernelStep compile_swapped_gemm(const KernelRequest& request, const GemmOperands& operands,
                                const gemm::SwappedConfig& config, KernelSource source,
                                std::string_view weights, KernelStep launch);

std::string to_string(const gemm::SwappedConfig& config);

}  // namespace taut::cuda

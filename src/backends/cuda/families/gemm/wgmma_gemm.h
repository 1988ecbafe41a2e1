// The host side of wgmma_gemm.cuh, for the families that build on it.
#pragma once

#include "backends/cuda/families/gemm/epilogue.h"
#include "codegen/channel_moments.h"

namespace taut::cuda {

struct WgmmaGemm {
  GemmOperands operands;
  GemmEpilogue epilogue;
  ir::Region scratch = {};  ///< It holds a contraction that is in no fusion.
};

OrDeclined<GemmOperands> as_wgmma_gemm(const KernelRequest& request);

/// Those that are worth timing, with the likeliest first.
std::vector<gemm::Config> shortlist_wgmma_configs(const KernelRequest& request,
                                                  const GemmOperands& operands,
                                                  const GemmEpilogue& epilogue);

/// What a chain adds to a kernel.
struct WgmmaExtras {
  /// A buffer with the moments of rows, as wgmma_rows.cuh has them, or -1.
  int moments = -1;
  /// How many it reads for each row. With none, it stores those of its result.
  int parts_read = 0;
  /// For one that reads them: writes the function `row_values` in the epilogue's place.
  std::function<void(KernelSource&)> write_statistics = {};
  std::optional<codegen::PartialMoments> channel_moments = {};
};

plan::Step make_wgmma_step(const KernelRequest& request, const GemmOperands& operands,
                           const GemmEpilogue& epilogue, const gemm::Config& config,
                           const WgmmaExtras& extras = {});

/// One kernel for each shortlisted configuration.
Candidates list_wgmma_candidates(const KernelRequest& request, const WgmmaGemm& gemm);

}  // namespace taut::cuda

// The host side of excitation.cuh, for the chains that end with a squeeze-and-excite block.
#pragma once

#include "backends/cuda/families/excitation/excitation_config.h"
#include "backends/cuda/families/excitation/links.h"

namespace taut::cuda {

/// A float32 buffer of [images, parts, channels], which adds up to the pool's sums.
struct PartialSums {
  int buffer;
  Dim parts;
};

/// The links from the pool on, if one kernel is likely to be faster than they are.
ir::Chain find_excitation(const TargetGpu& target, ir::Node& pool, const ir::Readers& readers,
                          bool has_partial_sums);

/// For the chain's links from number `first` on, with the likeliest first.
std::vector<excitation::Config> shortlist_excitations(const KernelRequest& chain, int first);

plan::Step make_excitation_step(const KernelRequest& request, int first,
                                const excitation::Config& config,
                                const std::optional<PartialSums>& sums = {});

std::string to_string(const excitation::Config& config);

}  // namespace taut::cuda

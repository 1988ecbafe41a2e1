// The host side of direct_conv.cuh, for the families that build on it.
#pragma once

#include "backends/cuda/compile/channel_moments.h"
#include "backends/cuda/families/direct_conv/direct_conv_config.h"

namespace taut::cuda {

struct DirectConv {
  ir::Value contraction;
  loop::Convolution conv;  ///< One over one or two axes has leading axes of size 1.
  loop::Nest epilogue;

  explicit DirectConv(const ir::op::Fusion& fusion);

  /// How many adjacent filters a thread stores at once.
  int lanes(const direct_conv::Config& config) const;
};

/// Of a convolution over three axes.
Dim patches_each_image(const loop::Convolution& conv, const direct_conv::Config& config);

/// For a fusion that the family applies to: those that are worth timing, with the likeliest first.
OrDeclined<std::vector<direct_conv::Config>> shortlist_direct_configs(const KernelRequest& request);

/// A tile of the `moments` is the patches that one consumer takes at once. With them, the epilogue
/// must store one result, of 16 bits.
plan::Step make_direct_step(const KernelRequest& request, const DirectConv& direct,
                            const direct_conv::Config& config,
                            const std::optional<codegen::PartialMoments>& moments = {});

std::string to_string(const direct_conv::Config& config);

}  // namespace taut::cuda

// The host side of stem.cuh, as the stem and its chain with a max pool share it.
#pragma once

#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/families/stem/stem_config.h"

namespace taut::cuda {

struct Stem {
  ir::Value image;
  loop::Convolution conv;  ///< Over three axes.
  int image_buffer;

  explicit Stem(ir::Value contraction);

  /// Without its tile and its pool.
  stem::Config config() const;
  /// For a source that has its epilogue. `tiles_y` and `tiles_x` count those of one plane.
  plan::Step compile(const KernelRequest& request, KernelSource& source, const stem::Config& c,
                     Dim tiles_y, Dim tiles_x) const;
};

constexpr const char* kStemHeader = "backends/cuda/families/stem/stem.cuh";

}  // namespace taut::cuda

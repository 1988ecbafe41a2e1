// The host side of operands.cuh, which the stem and its chains share.
#pragma once

#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/families/stem/stem_config.h"
#include "builder/chains.h"

namespace taut::cuda {

struct Stem {
  ir::Value image;
  loop::Convolution conv;  ///< Over three axes.
  int image_buffer;

  explicit Stem(ir::Value contraction);
  /// With its chain's numbers for the buffers.
  explicit Stem(const builder::Link& link);

  /// Without its tile.
  stem::Config config() const;
  /// Writes the members of the concept StemProblem, and returns the number of tiles. `tiles_y` and
  /// `tiles_x` count those of one plane.
  Dim write(KernelSource& source, const stem::Config& c, Dim tiles_y, Dim tiles_x) const;
};

}  // namespace taut::cuda

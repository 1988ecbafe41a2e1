// Recognizes the fusions of a squeeze-and-excite block.
#pragma once

#include "backends/cuda/families/gemm/operands.h"

namespace taut::cuda {

/// A mean over the pixels of a dense input of [images, pixels, channels].
struct GlobalPool {
  DataType type;
  Dim images, pixels;
  int channels;
};

/// A matmul with a row for each image, whose epilogue gives one dense result.
struct FullyConnected {
  ir::Value contraction;
  loop::Matmul matmul;
  loop::Nest epilogue;
};

/// An elementwise fusion that reads the gate once, as a nest whose first axis is the image and
/// whose last is the channel.
struct GateApplication {
  loop::Nest nest;
  int gate;  ///< The instruction that loads it.
  Dim rows;  ///< The product of the axes between.
};

struct ExcitationLinks {
  ir::Chain chain;  ///< The pool, the first layer, perhaps a pad, the second, and any application.
  GlobalPool pool;
  FullyConnected first, second;
  std::optional<GateApplication> application = {};

  int second_link() const { return length(chain) - (application ? 2 : 1); }
};

std::optional<ExcitationLinks> match_excitation(ir::Node& pool, const ir::Readers& readers);

}  // namespace taut::cuda

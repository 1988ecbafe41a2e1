// Tiled orders for a nest without reductions. In the plain order, threads follow the store. That
// wastes most of each sector of a load that lies another way, as in a transpose or a pixel shuffle.
// In a tiled order each thread takes a small box, which it loads and stores in wide pieces and
// transposes in its registers, and neighbouring threads take neighbouring boxes.
#pragma once

#include "backends/cuda/compile/request.h"

namespace taut::cuda {

/// The shapes have a power of two for each axis of the nest, which divides its extent.
struct Tile {
  Shape of_thread;   ///< The box that is one thread's lanes.
  Shape of_threads;  ///< The box that neighbouring threads cover together.
  Axes order;        ///< In which those boxes follow one another, from the outermost axis.
  bool is_likely_best = false;
};

/// Nothing where the plain order is as good.
std::optional<Tile> find_tile(const KernelRequest& request, const loop::Nest& nest);

/// The same nest in the tile's order. Its innermost axis is a thread's lanes.
loop::Nest tiled(loop::Nest nest, const Tile& tile);

}  // namespace taut::cuda

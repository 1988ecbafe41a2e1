#include "backends/cuda/families/elementwise/tiles.h"

#include "backends/cuda/compile/loop_kernel.h"
#include "backends/cuda/compile/statements.h"
#include "base/tensor.h"
#include "shape/indexing.h"

namespace taut::cuda {
namespace {

using loop::Instruction;
using loop::Kind;

/// A box of points at which an access takes adjacent elements.
struct DenseBox {
  Shape shape;
  int uneven_axis = -1;  ///< Along which it would have grown, had that divided the extent.
};

/// Of up to `count` elements.
DenseBox find_dense_box(const loop::Nest& nest, const Instruction& access, int count) {
  DenseBox box{Shape(nest.axes.size(), 1)};
  for (int covered = 1; covered < count && box.uneven_axis < 0; covered *= 2) {
    const auto continues = [&](int axis) {
      return nest.axes[axis].extent.max() > box.shape[axis] &&
             loop::typical_stride(access.position, nest.variable(axis), box.shape[axis]) == covered;
    };
    int axis = length(nest.axes) - 1;
    while (axis >= 0 && !continues(axis)) --axis;
    if (axis < 0) break;
    if (always_divisible(nest.axes[axis].extent, 2 * box.shape[axis])) {
      box.shape[axis] *= 2;
    } else {
      box.uneven_axis = axis;
    }
  }
  return box;
}

Shape enclosing(Shape a, const Shape& b) {
  for (int axis = 0; axis < length(a); ++axis) a[axis] = std::max(a[axis], b[axis]);
  return a;
}

int64_t source_count(const KernelRequest& request, const Instruction& load) {
  return request.sampled(request.fusion().region->inputs()[load.buffer].type().count());
}

/// The load from the largest buffer, among those that pass the test. Null if there is none.
const Instruction* largest_load(const KernelRequest& request, const loop::Nest& nest,
                                const std::function<bool(const Instruction&)>& test) {
  const Instruction* largest = nullptr;
  for (const Instruction& load : nest.code) {
    if (load.kind == Kind::load && test(load) &&
        (largest == nullptr || source_count(request, load) > source_count(request, *largest)))
      largest = &load;
  }
  return largest;
}

/// Whole sectors of the store, and of the load that the plain order serves worst.
Tile transposing_tile(const KernelRequest& request, const loop::Nest& nest) {
  constexpr int kMostLanes = 8, kSectorBytes = 32, kLongAxis = 16;
  const int innermost = length(nest.axes) - 1;
  const Instruction& store = nest.first_store();
  const Instruction* strided = largest_load(request, nest, [&](const Instruction& load) {
    return loop::typical_stride(load.position, nest.variable(innermost)) > 1 &&
           source_count(request, load) * kMostLanes >= request.sampled(nest.count(false));
  });
  const Instruction& load = strided != nullptr ? *strided : store;
  const auto box = [&](const Instruction& access, int bytes, int most) {
    return find_dense_box(nest, access, std::min(bytes / element_bytes(access.type), most));
  };
  const auto both = [&](int bytes, int most) {
    return enclosing(box(store, bytes, most).shape, box(load, bytes, most).shape);
  };

  // Where an extent is uneven, the threads of a warp must lie along that axis instead.
  const int uneven = std::max(box(store, kSectorBytes, kSectorBytes).uneven_axis,
                              box(load, kSectorBytes, kSectorBytes).uneven_axis);
  const int run_bytes = uneven < 0 ? 2 * kSectorBytes : kSectorBytes;
  Tile tile{both(kWidestAccess, kMostLanes), both(run_bytes, run_bytes),
            axis_range(0, length(nest.axes))};
  if (uneven >= 0)
    std::rotate(&tile.order[uneven], &tile.order[uneven] + 1, &tile.order.back() + 1);
  const bool has_edges =
      !load.conditions.empty() && !linear_coefficient(load.position, nest.variable(innermost));
  tile.is_likely_best =
      !has_edges && (uneven < 0 || request.sampled(nest.axes[uneven].extent) >= kLongAxis);
  return tile;
}

/// Where neighbouring pixels read the same source, as in a resize, a block takes a patch of pixels
/// and only some of their channels. Then L1 serves the repeated loads.
std::optional<Tile> upsampling_tile(const KernelRequest& request, const loop::Nest& nest) {
  constexpr int kPatchSide = 4, kVectors = 16;
  const int channels = length(nest.axes) - 1;
  const auto repeats_along = [&](const Instruction& load, int axis) {
    return axis >= 0 && !linear_coefficient(load.position, nest.variable(axis));
  };
  const Instruction* source = largest_load(request, nest, [&](const Instruction& load) {
    return repeats_along(load, channels - 1) && !repeats_along(load, channels) &&
           depends_on(load.position, nest.variable(channels)) &&
           2 * source_count(request, load) <= request.sampled(nest.count(false));
  });
  const int lanes = choose_lanes(nest);
  if (source == nullptr || request.sampled(nest.axes[channels].extent) <= int64_t{kVectors} * lanes)
    return std::nullopt;
  const Shape ones(nest.axes.size(), 1);
  Tile tile{ones, ones, axis_range(0, length(nest.axes))};
  tile.of_thread[channels] = lanes;
  tile.of_threads[channels] = lanes_dividing(nest.axes[channels].extent, kVectors * lanes);
  for (const int axis : {channels - 2, channels - 1}) {
    if (repeats_along(*source, axis))
      tile.of_threads[axis] = lanes_dividing(nest.axes[axis].extent, kPatchSide);
  }
  return tile;
}

}  // namespace

std::optional<Tile> find_tile(const KernelRequest& request, const loop::Nest& nest) {
  constexpr int64_t kFewestPoints = 1 << 12;  // below which a launch is all of the time
  if (length(nest.axes) < 2 || !nest.has(Kind::store) ||
      request.sampled(nest.count(false)) < kFewestPoints)
    return std::nullopt;
  Tile tile = transposing_tile(request, nest);
  const int64_t lanes = element_count(tile.of_thread);
  const bool has_same_lanes = lanes == tile.of_thread.back();
  if (has_same_lanes && std::ranges::is_sorted(tile.order)) return upsampling_tile(request, nest);
  // Too few threads would leave part of the device idle.
  tile.is_likely_best = tile.is_likely_best &&
                        request.sampled(nest.count(false)) / lanes >= 128 * request.target.sm_count;
  return tile;
}

loop::Nest tiled(loop::Nest nest, const Tile& tile) {
  const int rank = length(nest.axes);
  Dims boxes = nest.extents();
  Dims threads(rank);
  for (int axis = 0; axis < rank; ++axis) {
    boxes[axis] = boxes[axis] / tile.of_threads[axis];
    threads[axis] = tile.of_threads[axis] / tile.of_thread[axis];
  }
  const Dims lanes = to_dims(tile.of_thread);
  const Dims extents =
      concatenated(permuted(boxes, tile.order), {product(threads), product(lanes)});
  const Dims variables = index_variables(extents);
  const Dims box = permuted(variables, inverse(tile.order));
  const Dims thread = unflatten(variables[rank], threads);
  const Dims lane = unflatten(variables[rank + 1], lanes);
  substitute(nest, transformed(axis_range(0, rank), [&](int axis) {
               return std::pair(
                   nest.variable(axis),
                   (box[axis] * threads[axis] + thread[axis]) * lanes[axis] + lane[axis]);
             }));
  nest.axes = transformed(extents, [](Dim extent) { return loop::Axis{extent}; });
  return nest;
}

}  // namespace taut::cuda

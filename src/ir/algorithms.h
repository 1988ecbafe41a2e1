// Common work that takes several nodes.
#pragma once

#include "ir/build.h"

namespace taut::ir {

/// A size as a scalar.
inline Value number(Graph& graph, Dim size, DataType element = DataType::int64) {
  return cast(sizes(graph, {size}, {}), element);
}
inline Value size_list(Graph& graph, const Dims& values) {
  return sizes(graph, values, {length(values)});
}
Value filled(Graph& graph, DataType element, double value, const Dims& shape = {});
inline Value flattened(Value x) { return reshape(x, {x.type().count()}); }
/// Both count a negative axis from the end.
Value with_axis(Value x, int axis);
Value without_axis(Value x, int axis);
/// One position along an axis, which then goes.
inline Value pick(Value x, int axis, Dim position) {
  return without_axis(slice(x, axis, position, 1), axis);
}
Value move_axis(Value x, int from, int to);
Value flip(Value x, int axis);
/// Keys or values [batch, heads, position, size] with each head repeated, up to that many.
Value repeat_heads(Value x, Dim heads);
/// Of an image whose channels are [group, phase..., filter], with that many phases along each
/// spatial axis: the phases become neighbouring pixels.
Value shuffle_pixels(Value x, const Shape& phases, int64_t groups = 1);
/// Pads one axis. A negative amount crops.
Value pad_axis(Value x, int axis, Dim before, Dim after, double fill = 0);
inline Value sum(Value x, const Axes& axes) { return reduce(Reduction::sum, x, axes); }

/// The complex conjugate, where a last axis of 2 holds real and imaginary parts. One of 1 is real.
Value conjugate_pairs(Value x);
Value log_softmax(Value x, const Axes& axes);

/// As int64 from 0 up. A negative one counts from the end, and one out of range is an error of the
/// run.
Value checked_index(Value index, Dim size);
/// From 0 up to `period`, whatever the sign of `x`.
Value wrapped(Value x, Value period);
/// For each element of `positions`, the element of `x` that differs from it only along `axis`.
Value take_along(Value x, int axis, Value positions);
/// The nearest position along an axis of that size, as int64, for a whole number of any type.
Value nearest_inside(Value position, Dim size);
/// As `take_along`, for positions that broadcast to `x` outside the axis, and are clamped into
/// range. If the axis is empty it gives zeros.
Value take_nearest(Value x, int axis, Value positions);

/// The positions that order an axis. Equal elements keep their order.
Value argsort(Value x, int axis, bool descending = false);
Value running(Reduction reduction, Value x, int axis);
/// The position of the first or the last largest, or smallest, element. The axis stays.
Value find_extreme(Reduction reduction, Value x, int axis, bool last = false);
/// The flat positions of the true elements. Their count is read when the plan runs.
Value true_positions(Value flags);

/// Joins `updates` to `data`, where checked `indices` of one shape choose among its leading axes.
Value scatter(Function combine, Value data, const Values& indices, Value updates);
/// The flat position of `index` in `shape`, and the reverse.
Value flat_position(const Values& index, const Dims& shape);
Values coordinates(Value position, const Dims& shape);

}  // namespace taut::ir

#include "ir/algorithms.h"

#include "base/tensor.h"
#include "ir/composites/nonzero.h"
#include "ir/control.h"
#include "ir/decompose.h"
#include "ir/logarithms.h"

namespace taut::ir {
namespace {

/// Applies an operation on the rows of a matrix along any axis.
Value along_rows(const Op& operation, Value x, int axis) {
  const Value moved = move_axis(x, axis, x.rank() - 1);
  const Value rows =
      reshape(moved, {product(sublist(moved.shape(), 0, x.rank() - 1)), x.size(axis)});
  return move_axis(reshape(x.graph().add(operation, {rows}), moved.shape()), x.rank() - 1, axis);
}

}  // namespace

Value filled(Graph& graph, DataType element, double value, const Dims& shape) {
  return broadcast_to(constant(graph, scalar_tensor(element, value)), shape);
}

Value with_axis(Value x, int axis) {
  Dims shape = x.shape();
  shape.insert(shape.begin() + (axis < 0 ? axis + x.rank() + 1 : axis), 1);
  return reshape(x, shape);
}

Value without_axis(Value x, int axis) {
  Dims shape = x.shape();
  shape.erase(shape.begin() + (axis < 0 ? axis + x.rank() : axis));
  return reshape(x, shape);
}

Value move_axis(Value x, int from, int to) {
  Axes order = axis_range(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Value flip(Value x, int axis) {
  op::Slice slice{Dims(x.rank(), 0), Shape(x.rank(), 1), x.shape()};
  slice.starts[axis] = x.size(axis) - 1;
  slice.steps[axis] = -1;
  return x.graph().add(std::move(slice), {x});
}

Value repeat_heads(Value x, Dim heads) {
  if (x.size(1) == heads) return x;
  const Dims& s = x.shape();
  const Value repeated =
      broadcast_to(reshape(x, {s[0], s[1], 1, s[2], s[3]}), {s[0], s[1], heads / s[1], s[2], s[3]});
  return reshape(repeated, {s[0], heads, s[2], s[3]});
}

Value shuffle_pixels(Value x, const Shape& phases, int64_t groups) {
  const int rank = length(phases);
  const Dims positions = sublist(x.shape(), 2, x.rank());
  const Dim filters = x.size(1) / element_count(phases);
  const Value split = reshape(x, concatenated(concatenated({x.size(0), groups}, to_dims(phases)),
                                              concatenated({filters / groups}, positions)));
  Axes order{0, 1, rank + 2};
  Dims shape{x.size(0), filters};
  for (int axis = 0; axis < rank; ++axis) {
    order.insert(order.end(), {rank + 3 + axis, 2 + axis});
    shape.push_back(positions[axis] * phases[axis]);
  }
  return reshape(transpose(split, order), shape);
}

Value pad_axis(Value x, int axis, Dim before, Dim after, double fill) {
  Dims starts(x.rank(), 0);
  Dims ends = starts;
  starts[axis] = before;
  ends[axis] = after;
  return pad(x, starts, ends, scalar(x, fill));
}

Value conjugate_pairs(Value x) {
  return x.size(-1) == 2 ? select(equal(iota(x.graph(), 2), 0), x, -x) : x;
}

Value log_softmax(Value x, const Axes& axes) {
  const Value shifted = x - reduce(Reduction::max, x, axes);
  return shifted - log_softmax_denominator(shifted, axes);
}

Value checked_index(Value index, Dim size) { return gather(iota(index.graph(), size), 0, {index}); }

Value wrapped(Value x, Value period) { return remainder(remainder(x, period) + period, period); }

Value take_along(Value x, int axis, Value positions) {
  expect_valid(positions.rank() == x.rank(), "indices {} and data {} differ in rank",
               positions.shape(), x.shape());
  return gather(x, 0, transformed(axis_range(0, x.rank()), [&](int other) {
                  return other == axis ? positions
                                       : iota(x.graph(), positions.size(other), other, x.rank());
                }));
}

Value nearest_inside(Value position, Dim size) {
  return maximum(minimum(cast(position, DataType::int64), number(position.graph(), size - 1)), 0);
}

Value take_nearest(Value x, int axis, Value positions) {
  if (x.size(axis).min() == 0) x = pad_axis(x, axis, 0, 1 - min(x.size(axis), 1));
  Dims shape = x.shape();
  shape[axis] = positions.size(axis);
  return take_along(x, axis, broadcast_to(nearest_inside(positions, x.size(axis)), shape));
}

Value argsort(Value x, int axis, bool descending) {
  return along_rows(op::Sort{descending}, x, axis);
}

Value running(Reduction reduction, Value x, int axis) {
  return cast(along_rows(op::Prefix{reduction}, widen(x), axis), x.element());
}

Value find_extreme(Reduction reduction, Value x, int axis, bool last) {
  Value found = equal(x, reduce(reduction, x, {axis}));
  if (is_float(x.element())) found = found | map(Function::is_nan, {x});
  const Value elsewhere = number(x.graph(), last ? Dim(0) : x.size(axis));
  const Value positions = select(found, iota(x.graph(), x.size(axis), axis, x.rank()), elsewhere);
  return reduce(last ? Reduction::max : Reduction::min, positions, {axis});
}

Value true_positions(Value flags) {
  const Dim count = flags.type().count();
  const Value total = sum(cast(flags, DataType::int64), axis_range(0, flags.rank()));
  const Dim found = read_size(total, {0, (optimum(count) + 3) / 4, count.max()});
  return add_composite(op::NonZero{found}, {flags})[0];
}

Value scatter(Function combine, Value data, const Values& indices, Value updates) {
  const Dims leading = sublist(data.shape(), 0, length(indices));
  const Dim width = product(sublist(data.shape(), length(indices), data.rank()));
  const Value rows = flattened(flat_position(indices, leading));
  const Values operands{reshape(data, {product(leading), width}), rows,
                        reshape(updates, {rows.size(0), width})};
  return reshape(data.graph().add(op::Scatter{combine}, operands), data.shape());
}

Value flat_position(const Values& index, const Dims& shape) {
  Value position = index.at(0);
  for (int axis = 1; axis < length(index); ++axis)
    position = position * number(position.graph(), shape[axis]) + index[axis];
  return position;
}

Values coordinates(Value position, const Dims& shape) {
  Values index(shape.size());
  for (int axis = length(shape) - 1; axis >= 0; --axis) {
    const Value size = number(position.graph(), shape[axis]);
    index[axis] = axis == 0 ? position : remainder(position, size);
    position = position / size;
  }
  return index;
}

}  // namespace taut::ir

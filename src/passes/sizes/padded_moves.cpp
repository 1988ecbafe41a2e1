#include "passes/sizes/padded_moves.h"

#include <numeric>

#include "base/tensor.h"
#include "ir/algorithms.h"
#include "ir/composites/nonzero.h"

namespace taut::passes {
namespace {

/// `positions` is a vector. Those of the padding may be anything, so all are clamped into range.
Value take_clamped(Value x, int axis, Value positions) {
  x = never_empty(x, axis);
  return gather(x, axis, {nearest_inside(positions, x.size(axis))});
}

Value positions_up_to(SizeValues& sizes, Dim size) {
  return iota(sizes.graph(), sizes.table().bound(size));
}

/// Whether a padded tensor of that shape starts with its dense contents.
bool is_dense_prefix(const SizeTable& table, const Dims& shape) {
  return shape.empty() || !table.are_on_device(sublist(shape, 1, length(shape)));
}

Value reshape_around(Value x, const Dims& before, const Dims& middle, const Dims& after) {
  return reshape(x, concatenated(concatenated(before, middle), after));
}

}  // namespace

Value fit_axis(Value x, int axis, Dim extent) {
  return always_at_most(extent, x.size(axis)) ? slice(x, axis, 0, extent)
                                              : pad_axis(x, axis, 0, extent - x.size(axis));
}

Value fit_shape(Value x, const Dims& extents) {
  for (int axis = 0; axis < x.rank(); ++axis) x = fit_axis(x, axis, extents[axis]);
  return x;
}

Value never_empty(Value x, int axis) {
  return x.size(axis).min() > 0 ? x : fit_axis(x, axis, max(x.size(axis), 1));
}

Value find_contents(SizeValues& sizes, const Dims& shape, const Axes& axes) {
  Value inside;
  for (const int axis : axes) {
    if (!sizes.table().is_on_device(shape[axis])) continue;
    const Value own = less(along_axis(positions_up_to(sizes, shape[axis]), axis, length(shape)),
                           sizes.of(shape[axis]));
    inside = inside ? inside & own : own;
  }
  return inside;
}

Value fill_padding(SizeValues& sizes, const Padded& x, const Axes& axes, const Tensor& fill) {
  const Value inside = find_contents(sizes, x.shape, axes);
  return inside ? select(inside, x.value, constant(sizes.graph(), fill)) : x.value;
}

Value fill_padding(SizeValues& sizes, const Padded& x, double fill) {
  return fill_padding(sizes, x, axis_range(0, length(x.shape)),
                      scalar_tensor(x.value.element(), fill));
}

// The axes that both shapes start or end with stay. The others are joined into one that starts with
// their dense contents, and that is split again. Neither moves anything if only the first of the
// axes is padded.
Value reshape_padded(SizeValues& sizes, const Padded& x, const Dims& shape) {
  const SizeTable& table = sizes.table();
  Dims from = x.shape;
  Dims to = shape;
  for (Dims* axes : {&from, &to}) std::erase(*axes, 1);
  Dims before;
  Dims after;
  while (!from.empty() && !to.empty() && from.front() == to.front()) {
    before.push_back(table.bound(from.front()));
    for (Dims* axes : {&from, &to}) axes->erase(axes->begin());
  }
  while (!from.empty() && !to.empty() && from.back() == to.back()) {
    after.insert(after.begin(), table.bound(from.back()));
    for (Dims* axes : {&from, &to}) axes->pop_back();
  }
  const int axis = length(before);
  const Dims old_extents = table.bounds(from);
  const Dims extents = table.bounds(to);

  Value positions = iota(sizes.graph(), product(extents));
  if (!is_dense_prefix(table, to)) {
    const Values index = coordinates(positions, extents);
    positions = index[0];
    for (int i = 1; i < length(to); ++i) positions = positions * sizes.of(to[i]) + index[i];
  }
  if (!is_dense_prefix(table, from)) {
    Values index(from.size());
    for (int i = length(from) - 1; i > 0; --i) {
      index[i] = remainder(positions, sizes.of(from[i]));
      positions = positions / sizes.of(from[i]);
    }
    index[0] = positions;
    positions = flat_position(index, old_extents);
  }
  const Value joined = reshape_around(x.value, before, {product(old_extents)}, after);
  return reshape(is_dense_prefix(table, from) && is_dense_prefix(table, to)
                     ? fit_axis(joined, axis, product(extents))
                     : take_clamped(joined, axis, positions),
                 table.bounds(shape));
}

Value broadcast_padded(SizeValues& sizes, const Padded& x, const Dims& shape) {
  Value result = x.value;
  for (int axis = 0; axis < length(x.shape); ++axis) {
    const Dim own = x.shape[axis];
    if (own == 1 || own == shape[axis] || !sizes.table().are_on_device({own, shape[axis]}))
      continue;
    result =
        take_clamped(result, axis, minimum(positions_up_to(sizes, shape[axis]), sizes.of(own - 1)));
  }
  return broadcast_to(result, sizes.table().bounds(shape));
}

Value slice_padded(SizeValues& sizes, const Padded& x, const op::Slice& exact) {
  op::Slice rest = exact;
  Value result = x.value;
  for (int axis = 0; axis < result.rank(); ++axis) {
    const Dim start = exact.starts[axis];
    if (!sizes.table().are_on_device({start, exact.shape[axis], x.shape[axis]})) continue;
    const Value steps =
        positions_up_to(sizes, exact.shape[axis]) * number(sizes.graph(), exact.steps[axis]);
    result = start == 0 && exact.steps[axis] == 1
                 ? fit_axis(result, axis, steps.size(0))
                 : take_clamped(result, axis, steps + sizes.of(start));
    rest.starts[axis] = 0;
    rest.steps[axis] = 1;
    rest.shape[axis] = result.size(axis);
  }
  return sizes.graph().add(std::move(rest), {result});
}

Value pad_padded(SizeValues& sizes, const Padded& x, const op::Pad& exact, Value fill) {
  op::Pad rest = exact;
  Value result = x.value;
  for (int axis = 0; axis < result.rank(); ++axis) {
    const Dim before = exact.before[axis];
    const Dim size = before + x.shape[axis] + exact.after[axis];
    if (!sizes.table().are_on_device({before, x.shape[axis], size})) continue;
    rest.before[axis] = rest.after[axis] = 0;
    if (before == 0 && size == x.shape[axis]) continue;
    const Value source = positions_up_to(sizes, size) - sizes.of(before);
    const Value inside = less(-1, source) & less(source, sizes.of(x.shape[axis]));
    result = select(
        along_axis(inside, axis, result.rank()),
        before == 0 ? fit_axis(result, axis, source.size(0)) : take_clamped(result, axis, source),
        fill);
  }
  return pad(result, rest.before, rest.after, fill);
}

Value concat_padded(SizeValues& sizes, const std::vector<Padded>& parts, int axis) {
  const Dims lengths = transformed(parts, [&](const Padded& part) { return part.shape[axis]; });
  const Dim extent = sizes.table().bound(std::accumulate(lengths.begin(), lengths.end(), Dim(0)));
  const Value joined = concat(transformed(parts, [](const Padded& x) { return x.value; }), axis);
  if (!sizes.table().are_on_device(sublist(lengths, 0, length(lengths) - 1)))
    return fit_axis(joined, axis, extent);
  const Values inside = transformed(
      lengths, [&](Dim size) { return less(positions_up_to(sizes, size), sizes.of(size)); });
  return take_clamped(joined, axis, sizes.graph().add(op::NonZero{extent}, {concat(inside, 0)}));
}

}  // namespace taut::passes

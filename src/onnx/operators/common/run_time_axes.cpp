#include "onnx/operators/common/run_time_axes.h"

#include "base/limits.h"
#include "onnx/import/import.h"

namespace taut::onnx {
namespace {

int count_of(Value axes) {
  const auto count = axes.type().count().constant();
  if (!count)
    fail(ErrorCode::unsupported, "the number of axes must be constant, but is {}",
         axes.type().count());
  limits::expect_axes(*count);
  return static_cast<int>(*count);
}

Value branch_from(int first, Value x, Dim axis, int count,
                  const std::function<Value(Value, int)>& body) {
  if (first == count - 1) return body(x, first);
  ir::Body later(x.graph());
  ir::Body here(x.graph());
  return add_if(x.graph(), axis - first, later,
                {branch_from(first + 1, later.capture(x), axis, count, body)}, here,
                {body(here.capture(x), first)})[0];
}

}  // namespace

Value spread_over_axes(Value values, Value axes, Value others, int rank) {
  ir::Graph& graph = values.graph();
  const Value named =
      axes ? checked_index(flattened(axes), rank) : iota(graph, values.type().count());
  return scatter(Function::copy, broadcast_to(others, {rank}), {named},
                 broadcast_to(cast(values, others.element()), named.shape()));
}

Value axis_flags(Value axes, int rank) {
  const Value matches = equal(iota(axes.graph(), rank, 0, 2), checked_index(flattened(axes), rank));
  return flattened(reduce(Reduction::max, matches, {1}));
}

Dims read_sizes_within(Value sizes, Value x) {
  SizeRange range{0, 1, 1};
  for (const Dim& size : x.shape())
    range = {0, std::max(range.optimum, optimum(size)), std::max(range.max, size.max())};
  return read_sizes(sizes, range);
}

Value squeeze_at_run_time(Value x, Value axes) {
  expect_valid(count_of(axes) <= x.rank(), "shape {} does not have {} axes", x.shape(),
               count_of(axes));
  const Value kept = slice(argsort(axis_flags(axes, x.rank()), 0), 0, 0, x.rank() - count_of(axes));
  return reshape(x, read_sizes_within(gather(size_list(x.graph(), x.shape()), 0, {kept}), x));
}

Value unsqueeze_at_run_time(Value x, Value axes) {
  const Dims in_order = concatenated(x.shape(), Dims(count_of(axes), 1));
  const Value places = argsort(axis_flags(axes, length(in_order)), 0);
  return reshape(
      x, read_sizes_within(gather(size_list(x.graph(), in_order), 0, {argsort(places, 0)}), x));
}

/// Each axis becomes two, one kept and one reduced, of which one has size 1.
Value reduce_at_run_time(Value x, Value axes,
                         const std::function<Value(Value, const Axes&)>& body) {
  const Value flags = with_axis(axis_flags(axes, x.rank()), 1);
  const Value sizes = with_axis(size_list(x.graph(), x.shape()), 1);
  const Dims pairs =
      read_sizes_within(concat({select(flags, 1, sizes), select(flags, sizes, 1)}, 1), x);
  const Axes kept = transformed(axis_range(0, x.rank()), [](int axis) { return 2 * axis; });
  return reshape(body(reshape(x, pairs), transformed(kept, [](int axis) { return axis + 1; })),
                 permuted(pairs, kept));
}

Value for_chosen_axis(Value x, Value axis, int count,
                      const std::function<Value(Value, int)>& body) {
  expect_valid(count > 0, "shape {} has no axis to work along", x.shape());
  const auto known = contents_of(axis);
  if (!known)
    return branch_from(0, x, read_size(checked_index(axis, x.rank()), {0, 0, count - 1}), count,
                       body);
  expect_valid(known->size() == 1 && normalize_axis(known->front(), x.rank()) < count,
               "it cannot work along axis {}", *known);
  return body(x, normalize_axis(known->front(), x.rank()));
}

}  // namespace taut::onnx

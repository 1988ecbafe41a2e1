#include "ir/composites/cache_update.h"
#include "ir/views.h"
#include "onnx/import/import.h"
#include "onnx/operators/common/slice_assignment.h"
#include "shape/indexing.h"

namespace taut::onnx {
namespace {

/// Of each element and its updates. Integers are rounded down.
Value scatter_mean(Value data, const Values& index, Value updates) {
  const bool is_whole = !is_float(data.element());
  const DataType type = is_whole && data.element() != DataType::uint64
                            ? DataType::int64
                            : compute_type(data.element());
  const auto ones = [&](Value like) { return filled(data.graph(), type, 1, like.shape()); };
  const Value total = scatter(Function::add, cast(data, type), index, cast(updates, type));
  const Value count = scatter(Function::add, ones(data), index, ones(updates));
  return cast((is_whole ? total - wrapped(total, count) : total) / count, data.element());
}

Value scatter_updates(Import& op, Value data, Values index) {
  static const std::map<std::string, Function> functions{{"none", Function::copy},
                                                         {"add", Function::add},
                                                         {"mul", Function::multiply},
                                                         {"min", Function::min},
                                                         {"max", Function::max}};
  const std::string how = op.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (how == "none") {
    if (const Value assigned = as_slice_assignment(data, index, op.input(2))) return assigned;
  }
  for (int axis = 0; axis < length(index); ++axis)
    index[axis] = checked_index(index[axis], data.size(axis));
  return how == "mean" ? scatter_mean(data, index, op.input(2))
                       : scatter(functions.at(how), data, index, op.input(2));
}

bool repeats_along_last_axis(Value x) {
  const Dims index = index_variables(x.shape());
  return x.size(-1).min() > 0 && std::ranges::none_of(base_index(x, index), [&](Dim part) {
           return depends_on(part, index.back());
         });
}

Value scatter_elements(Import& op) {
  const Value data = op.input(0);
  Value chosen = op.input(1, data.rank());
  const int axis = op.axis("axis", 0);
  // PyTorch scatters whole rows by repeating each index along the last axes.
  while (chosen.rank() > axis + 1 && chosen.size(-1) == data.size(chosen.rank() - 1) &&
         repeats_along_last_axis(chosen))
    chosen = pick(chosen, chosen.rank() - 1, 0);
  const Values index = transformed(axis_range(0, chosen.rank()), [&](int other) {
    return other == axis ? chosen : iota(op.graph(), chosen.size(other), other, chosen.rank());
  });
  return scatter_updates(op, data, index);
}

Value scatter_nd(Import& op) {
  const Value data = op.input(0);
  const Value tuples = op.input(1);
  const int64_t depth = tuples.rank() > 0 ? tuples.size(-1).constant().value_or(-1) : -1;
  expect_valid(depth >= 0 && depth <= data.rank(), "indices {} do not fit data {}", tuples.shape(),
               data.shape());
  if (depth == 0) {  // each update is of the whole tensor
    const Dims batch = sublist(tuples.shape(), 0, tuples.rank() - 1);
    const Value first = filled(op.graph(), DataType::int64, 0, batch);
    return without_axis(scatter_updates(op, with_axis(data, 0), {first}), 0);
  }
  const Values index = transformed(axis_range(0, static_cast<int>(depth)),
                                   [&](int axis) { return pick(tuples, tuples.rank() - 1, axis); });
  return scatter_updates(op, data, index);
}

/// A start outside 0 to `last` is an error of the run. All starts then become `beyond`, so that the
/// run writes nothing.
Value checked_starts(Value starts, Dim last, Dim beyond) {
  ir::Graph& graph = starts.graph();
  const Value checked =
      checked_index(select(less(starts, 0), number(graph, last + 1), starts), last + 1);
  const Value failures =
      reduce(Reduction::sum, cast(logical_not(equal(checked, starts)), DataType::int64), {0});
  return select(equal(failures, 0), checked, number(graph, beyond));
}

Value tensor_scatter(Import& op) {
  const Value cache = op.input(0);
  const ir::op::CacheUpdate update{op.axis("axis", -2),
                                   op.choice("mode", {"linear", "circular"}) == "circular"};
  const Value rows = op.input(1, cache.rank());
  const Dim capacity = cache.size(update.axis);
  const Dim room = capacity - rows.size(update.axis);
  op.graph().require(min(room, 0), format("{} new rows do not fit a cache of {}",
                                          rows.size(update.axis), capacity));
  Value starts = number(op.graph(), 0);
  if (op.has_input(2)) {
    starts = along_axis(cast(op.input(2), DataType::int64), 0, cache.rank());
    if (!update.circular) starts = checked_starts(starts, max(room, 0), capacity);
  }
  return add_composite(update, {cache, rows, starts})[0];
}

}  // namespace

Operators scatter_operators() {
  return {
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"TensorScatter", tensor_scatter},
  };
}

}  // namespace taut::onnx

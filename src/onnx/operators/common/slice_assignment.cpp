#include "onnx/operators/common/slice_assignment.h"

#include "ir/index_arithmetic.h"
#include "ir/views.h"
#include "shape/indexing.h"

namespace taut::onnx {
namespace {

using ir::Value;

/// Evenly spaced positions along one axis.
struct AssignedRange {
  Dim start;
  int64_t step = 1;
  Dim count = 1;

  Dim end() const { return start + (count - 1) * step + 1; }
};

/// One for each axis of indices, if each follows its own axis of the updates, in order.
std::optional<std::vector<AssignedRange>> find_ranges(const ir::Values& indices,
                                                      const Dims& shape) {
  const Dims variables = index_variables(shape);
  Axes moving = axis_range(0, length(shape));
  std::erase_if(moving, [&](int axis) { return shape[axis] == 1; });
  auto next = moving.begin();
  std::vector<AssignedRange> ranges;
  for (const Value index : indices) {
    const auto position = ir::as_index_expression(index);
    if (!position) return std::nullopt;
    AssignedRange range{*position};
    if (next != moving.end() && depends_on(*position, variables[*next])) {
      const auto step = linear_coefficient(*position, variables[*next]);
      if (!step || !step->is_constant() || step->min() < 1) return std::nullopt;
      range = {*position - *step * variables[*next], step->offset(), shape[*next]};
      ++next;
    }
    if (std::ranges::any_of(moving,
                            [&](int axis) { return depends_on(range.start, variables[axis]); }))
      return std::nullopt;
    ranges.push_back(range);
  }
  return next == moving.end() ? std::optional(ranges) : std::nullopt;
}

/// Along the axes before `axis`, `data` has only the assigned positions.
Value assign(Value data, const std::vector<AssignedRange>& ranges, Value updates, int axis) {
  if (axis == length(ranges)) return updates;
  const AssignedRange& range = ranges[axis];
  ir::Graph& graph = data.graph();
  ir::op::Slice chosen{Dims(data.rank(), 0), Shape(data.rank(), 1), data.shape()};
  chosen.starts[axis] = range.start;
  chosen.steps[axis] = range.step;
  chosen.shape[axis] = range.count;
  Value middle = assign(graph.add(chosen, {data}), ranges, updates, axis + 1);
  if (range.step != 1) {
    const Dim span = range.end() - range.start;
    const Value step = number(graph, range.step);
    const Value is_assigned = equal(remainder(iota(graph, span, axis, data.rank()), step), 0);
    middle = select(is_assigned, gather(middle, axis, {iota(graph, span) / step}),
                    slice(data, axis, range.start, span));
  }
  return concat({slice(data, axis, 0, range.start), middle,
                 slice(data, axis, range.end(), data.size(axis) - range.end())},
                axis);
}

}  // namespace

Value as_slice_assignment(Value data, const ir::Values& indices, Value updates) {
  constexpr int64_t kMostCopiedForEach = 8;
  const Dims rest = sublist(data.shape(), length(indices), data.rank());
  const int rank = updates.rank() - length(rest);
  const auto fits = [&](Value index) {
    const auto is_of_updates = [&](int axis) {
      return index.size(axis) == 1 || index.size(axis) == updates.size(axis);
    };
    return index.rank() == rank && std::ranges::all_of(axis_range(0, rank), is_of_updates);
  };
  if (rank < 0 || sublist(updates.shape(), rank, updates.rank()) != rest ||
      !std::ranges::all_of(indices, fits) ||
      optimum(updates.type().count()) < optimum(data.type().count()) / kMostCopiedForEach)
    return {};
  const auto ranges = find_ranges(indices, sublist(updates.shape(), 0, rank));
  if (!ranges) return {};
  Dims shape = data.shape();
  for (int axis = 0; const AssignedRange& range : *ranges) {
    if (!always_nonnegative(range.start) || !always_at_most(range.start, range.end()) ||
        !always_at_most(range.end(), shape[axis]))
      return {};
    shape[axis++] = range.count;
  }
  return assign(data, *ranges, reshape(updates, shape), 0);
}

}  // namespace taut::onnx

#include "ir/composites/nms.h"

#include <limits>

#include "ir/algorithms.h"
#include "ir/control.h"
#include "ir/type_rules.h"

namespace taut::ir::op {
namespace {

const CompositeRegistration<Nms> kNms;

/// The four edges and the area, or zeros if that is not finite.
Values finite_sides(Value boxes) {
  const Values edges = transformed(axis_range(0, 4), [&](int i) { return pick(boxes, 3, i); });
  const Value area = (edges[2] - edges[0]) * (edges[3] - edges[1]);
  const Value is_finite = less(map(Function::abs, {area}), std::numeric_limits<double>::infinity());
  return transformed(concatenated(edges, {area}), [&](Value x) { return select(is_finite, x, 0); });
}

/// The kernels round exactly as this does.
Value intersection_over_union(const Values& a, const Values& b) {
  const auto shared = [&](int low) {
    return maximum(minimum(a[low + 2], b[low + 2]) - maximum(a[low], b[low]), 0);
  };
  const Value common = shared(0) * shared(1);
  return common / maximum(a[4] + b[4] - common, 1e-30);
}

}  // namespace

Types Nms::infer(const Types& operands) const {
  const int count = 4 + (has_classes ? 1 : 0) + (has_limit ? 1 : 0);
  expect_count(operands, count, count);
  const Type& boxes = operands[0];
  const Dims& shape = operands[1].shape;
  const auto has_groups = [&](Dim groups) {
    return boxes.shape == Dims{shape[0], groups, shape[2], 4};
  };
  expect_valid(length(shape) == 3 && (has_groups(1) || has_groups(shape[1])),
               "boxes {} do not fit scores {}", boxes, operands[1]);
  const auto expect_type = [&](int position, const Type& type) {
    expect_valid(
        operands[position].element == type.element && operands[position].shape == type.shape,
        "operand {} is {}, but must be {}", position, operands[position], type);
  };
  expect_type(0, {DataType::float32, boxes.shape});
  expect_type(1, {DataType::float32, shape});
  expect_type(2, {DataType::boolean, shape});
  expect_type(3, {DataType::float32});
  if (has_classes) expect_type(4, {DataType::int32, shape});
  if (has_limit) expect_type(count - 1, {DataType::int64});
  return {shaped(DataType::int64, {shape[0], shape[1], rows})};
}

// Each trip takes the best box that is left, and removes those that it suppresses.
Values Nms::decompose(const Values& operands) const {
  Graph& graph = operands[0].graph();
  const Value order = argsort(operands[1], 2, true);
  const auto sorted = [&](Value x) { return take_along(broadcast_to(x, order.shape()), 2, order); };
  const Values sorted_sides = transformed(finite_sides(operands[0]), sorted);
  const Value sorted_classes = has_classes ? sorted(operands[4]) : Value();
  const Value eligible = sorted(operands[2]);
  const Value is_among_best = less_equal(
      running(Reduction::sum, cast(eligible, DataType::int64), 2), number(graph, candidates));

  const auto take_best = [&](Body& body, Value row, const Values& left) {
    const Value ranks = iota(body.graph(), order.size(2), 2, 3);
    const Value none = number(body.graph(), order.size(2));
    const Value rank = reduce(Reduction::min, select(left[0], ranks, none), {2});
    const auto of_best = [&](Value x) { return take_nearest(x, 2, rank); };
    const Values sides = transformed(sorted_sides, [&](Value x) { return body.capture(x); });
    Value suppressed = less(body.capture(operands[3]),
                            intersection_over_union(transformed(sides, of_best), sides));
    if (has_classes) {
      const Value classes = body.capture(sorted_classes);
      suppressed = suppressed & equal(classes, of_best(classes));
    }
    Value is_found = less(rank, none);
    if (has_limit) is_found = is_found & less(row, body.capture(operands.back()));
    return Trip{{left[0] & less(rank, ranks) & logical_not(suppressed)},
                {without_axis(select(is_found, of_best(body.capture(order)), -1), 2)}};
  };
  return {move_axis(add_loop(graph, rows, {eligible & is_among_best}, take_best)[1], 0, 2)};
}

}  // namespace taut::ir::op

// Operators that sort or select, most of them with results whose sizes follow from the data.
#include "ir/composites/top_k.h"
#include "onnx/import/import.h"
#include "onnx/operators/common/suppression.h"

namespace taut::onnx {
namespace {

Values top_k(Import& op) {
  const Value x = op.input(0);
  const int axis = op.axis("axis", -1);
  const Dim k = op.opset() < 10 ? op.attribute<int64_t>("k") : op.size(1);
  op.ignore({"sorted"});  // they always are
  op.graph().require(max(k - x.size(axis), 0) - min(k, 0),
                     format("k is {}, but the axis has {} elements", k, x.size(axis)));
  const Value positions = add_composite(ir::op::TopK{axis, k, op.flag("largest", true)}, {x})[0];
  return {take_along(x, axis, positions), positions};
}

Value non_zero(Import& op) {
  const Value x = op.input(0);
  const Value found = with_axis(true_positions(cast(x, DataType::boolean)), 0);
  return x.rank() == 0 ? slice(found, 0, 0, 0) : concat(coordinates(found, x.shape()), 0);
}

Value compress(Import& op) {
  const Value x = op.has_attribute("axis") ? op.input(0) : flattened(op.input(0));
  const int axis = op.has_attribute("axis") ? op.axis("axis", 0) : 0;
  const Value flags = op.input(1, 1);
  return gather(x, axis, {true_positions(slice(flags, 0, 0, min(flags.size(0), x.size(axis))))});
}

/// The order of a matrix's rows: by stable sorts on each column, from the last to the first.
Value order_rows(Value rows) {
  if (rows.size(1) == 1) return argsort(flattened(rows), 0);
  return add_loop(rows.graph(), rows.size(1), {iota(rows.graph(), rows.size(0))},
                  [&](ir::Body& body, Value i, const Values& order) {
                    const Value keys =
                        gather(body.capture(rows), 0,
                               {order[0], number(body.graph(), rows.size(1) - 1) - i});
                    return ir::Trip{{gather(order[0], 0, {argsort(keys, 0)})}};
                  })[0];
}

Values unique(Import& op) {
  ir::Graph& graph = op.graph();
  const Value x = op.has_attribute("axis") ? op.input(0) : flattened(op.input(0));
  const int axis = op.has_attribute("axis") ? op.axis("axis", 0) : 0;
  const Dim count = x.size(axis);
  const Value moved = move_axis(x, axis, 0);
  const Value rows = reshape(moved, {count, product(sublist(moved.shape(), 1, x.rank()))});
  const Value order = order_rows(rows);
  const Value position = iota(graph, count);
  const Value same = equal(gather(rows, 0, {order}),
                           gather(rows, 0, {gather(order, 0, {maximum(position - 1, 0)})}));
  const Value is_new =
      equal(position, 0) | logical_not(flattened(reduce(Reduction::min, same, {1})));
  const Value starts = true_positions(is_new);

  Value firsts = gather(order, 0, {starts});
  Value counts =
      slice(concat({starts, size_list(graph, {count})}, 0), 0, 1, starts.size(0)) - starts;
  Value groups =
      gather(running(Reduction::sum, cast(is_new, DataType::int64), 0) - 1, 0, {argsort(order, 0)});
  if (!op.flag("sorted", true)) {
    const Value as_met = argsort(firsts, 0);
    firsts = gather(firsts, 0, {as_met});
    counts = gather(counts, 0, {as_met});
    groups = gather(argsort(as_met, 0), 0, {groups});
  }
  return {gather(x, axis, {firsts}), firsts, groups, counts};
}

Value non_max_suppression(Import& op) {
  ir::Graph& graph = op.graph();
  const Value scores = op.input(1, 3);
  const Dim count = scores.size(2);
  const std::string rule =
      format("boxes {} do not fit scores {}", op.input(0, 3).shape(), scores.shape());
  const Value boxes =
      with_axis(with_size(with_size(op.input(0), 0, scores.size(0), rule), 1, count, rule), 1);
  const Corners corners =
      op.flag("center_point_box") ? Corners::from_centers(boxes) : Corners::of(boxes).ordered();
  const auto setting = [&](int position, DataType type) {
    return op.has_input(position) ? cast(reshape(op.input(position), {}), type)
                                  : filled(graph, type, 0);
  };
  Values operands{
      op.has_input(4) ? less(setting(4, scores.element()), scores) : equal(scores, scores),
      setting(3, DataType::float32)};

  ir::op::Nms nms{.rows = count, .candidates = count};
  const Value limit = setting(2, DataType::int64);
  if (const auto known = scalar_of(limit)) {
    if (*known < 0x1p32) nms.rows = min(count, static_cast<int64_t>(std::max(*known, 0.0)));
  } else {
    nms.has_limit = true;
    operands.push_back(limit);
  }
  const Value survivors = surviving(nms, corners, scores, operands);
  const Value chosen = true_positions(less(-1, survivors));
  Values place = coordinates(with_axis(chosen, 1), survivors.shape());
  place[2] = gather(survivors, 0, place);
  return concat(place, 1);
}

}  // namespace

Operators ordering_operators() {
  return {
      {"Compress", compress}, {"NonMaxSuppression", non_max_suppression},
      {"NonZero", non_zero},  {"TopK", top_k},
      {"Unique", unique},
  };
}

}  // namespace taut::onnx

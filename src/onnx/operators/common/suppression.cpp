#include "onnx/operators/common/suppression.h"

#include <limits>

#include "ir/composites/top_k.h"

namespace taut::onnx {

Corners Corners::of(Value boxes) {
  const int last = boxes.rank() - 1;
  boxes = with_size(boxes, last, 4, format("boxes of shape {} do not end in 4", boxes.shape()));
  return {transformed(axis_range(0, 4), [&](int i) { return pick(widen(boxes), last, i); })};
}

Corners Corners::from_centers(Value boxes) {
  const Values v = of(boxes).edges;
  return {{v[0] - v[2] / 2, v[1] - v[3] / 2, v[0] + v[2] / 2, v[1] + v[3] / 2}};
}

Corners Corners::ordered() const {
  return {{minimum(edges[0], edges[2]), minimum(edges[1], edges[3]), maximum(edges[0], edges[2]),
           maximum(edges[1], edges[3])}};
}

Value Corners::joined() const {
  return concat(transformed(edges, [](Value x) { return with_axis(x, -1); }), edges[0].rank());
}

Value surviving(ir::op::Nms nms, const Corners& boxes, Value scores, const Values& others) {
  return add_composite(std::move(nms), concatenated({cast(boxes.joined(), DataType::float32),
                                                     cast(scores, DataType::float32)},
                                                    others))[0];
}

Detections::Detections(Value scores, Value survivors, Dim rows)
    : total_(scores.size(1) * scores.size(2)) {
  ir::Graph& graph = scores.graph();
  const Value none = number(graph, total_);
  const Value firsts = iota(graph, scores.size(1), 1, 3) * number(graph, scores.size(2));
  const Dim found = survivors.size(1) * survivors.size(2);
  numbers_ = reshape(select(less(survivors, 0), none, firsts + survivors), {scores.size(0), found});
  numbers_ = concat({numbers_, broadcast_to(none, {scores.size(0), max(rows - found, 0)})}, 1);
  if (scores.size(1) == 1 && found == rows) return;  // one group is in order already
  const Value keys = take(scores, -std::numeric_limits<double>::infinity());
  numbers_ = take_along(numbers_, 1, add_composite(ir::op::TopK{1, rows}, {keys})[0]);
}

Value Detections::count() const {
  return sum(cast(less(numbers_, number(numbers_.graph(), total_)), DataType::int32), {1});
}

Value Detections::take(Value x, double padding) const {
  const Value listed =
      reshape(x, concatenated({x.size(0), total_}, sublist(x.shape(), 3, x.rank())));
  return gather(pad_axis(listed, 1, 0, 1, padding), 0,
                {iota(x.graph(), x.size(0), 0, 2), numbers_});
}

}  // namespace taut::onnx

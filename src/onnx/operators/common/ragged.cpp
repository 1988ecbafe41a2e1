#include "onnx/operators/common/ragged.h"

namespace taut::onnx {
namespace {

/// Whether the whole already has its elements in the packed order.
bool is_outermost(const Dims& shape, int axis) { return product(sublist(shape, 0, axis)) == 1; }

/// For each element of the whole: where it is among the packed parts.
Value packed_positions(const Dims& shape, int axis, Value widths) {
  ir::Graph& graph = widths.graph();
  const Dim outer = product(sublist(shape, 0, axis));
  const Dim inner = product(sublist(shape, axis + 1, length(shape)));
  const Value ends = running(ir::Reduction::sum, widths, 0);
  // A position belongs to the part whose number is that of the parts which end up to there.
  const Value endings = graph.add(ir::op::Scatter{ir::Function::add},
                                  {filled(graph, DataType::int64, 0, {shape[axis], 1}), ends,
                                   filled(graph, DataType::int64, 1, {widths.size(0), 1})});
  const Value part = running(ir::Reduction::sum, reshape(endings, {1, shape[axis], 1}), 1);
  const Value width = gather(widths, 0, {part});
  const Value start = gather(ends, 0, {part}) - width;
  const Value row = start * number(graph, outer) + iota(graph, outer, 0, 3) * width +
                    iota(graph, shape[axis], 1, 3) - start;
  return reshape(row * number(graph, inner) + iota(graph, inner, 2, 3), shape);
}

}  // namespace

Item split_ragged(Value whole, int axis, Value widths) {
  ir::Graph& graph = whole.graph();
  const Dims& shape = whole.shape();
  Value packed = flattened(whole);
  if (!is_outermost(shape, axis))
    packed = scatter(ir::Function::copy, packed, {packed_positions(shape, axis, widths)}, whole);
  Item parts =
      Item::packed(packed, select(equal(iota(graph, whole.rank(), 1, 2), axis),
                                  with_axis(widths, 1), sizes(graph, shape, {1, whole.rank()})));
  parts.common_sizes.assign(shape.begin(), shape.end());
  parts.common_sizes[axis].reset();
  return parts;
}

Value join_ragged(Value packed, const Dims& shape, int axis, Value widths) {
  return is_outermost(shape, axis) ? reshape(packed, shape)
                                   : gather(packed, 0, {packed_positions(shape, axis, widths)});
}

}  // namespace taut::onnx

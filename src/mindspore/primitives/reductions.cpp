// Reductions, scans and selections along an axis. Indices are int32.
#include "mindspore/primitive.h"

namespace taut::mindspore {
namespace {

void reduce(Primitive& op) {
  enum Field { keeps_axes, mode, reduces_to_end, coefficient };
  constexpr std::array kTypes{"ReduceMean", "ReduceMax", "ReduceMin",
                              "ReduceProd", "ReduceSum", "ReduceSumSquare",
                              "ReduceL1",   "ReduceMin", "ReduceL2"};  // "all" is a minimum
  const int kind = op.choice(mode);
  expect_implemented(kind >= 0 && kind < length(kTypes), "mode {} is not supported", kind);
  expect_implemented(!op.fields().flag(reduces_to_end), "reduce_to_end is not supported");
  expect_implemented(op.real(coefficient) == 0 || op.real(coefficient) == 1,
                     "a coefficient is not supported");
  const bool keeps = op.fields().flag(keeps_axes);
  Shape axes = op.input_count() > 1 ? op.constant_integers(1) : Shape{};
  const bool is_spatial = axes == Shape{1, 2};  // which leaves the same axes in both layouts
  const Layout layout = keeps || is_spatial ? op.shared_layout(1) : Layout::stored;
  for (int64_t& axis : axes) axis = axis_in(layout, axis);
  const Name result =
      op.add(kTypes[kind], {op.input(0, layout), op.list(axes)}, {{"keepdims", int64_t{keeps}}});
  op.set_output(result, keeps ? layout : Layout::stored);
}

void find_extreme(Primitive& op, const std::string& type) {
  enum Field { axis, count, keeps_axis, gives_value };
  expect_implemented(op.integer(count, 1) == 1 && !op.fields().flag(gives_value),
                     "only a single index is supported");
  const Name index =
      op.add(type, {op.input(0)},
             {{"axis", op.integer(axis)}, {"keepdims", int64_t{op.fields().flag(keeps_axis)}}});
  op.set_output(op.cast(index, DataType::int32));
}

void top_k(Primitive& op) {
  enum Field { is_sorted, axis, largest };
  op.fields().ignore({largest});  // MindSpore Lite always takes the largest
  expect_implemented(op.fields().flag(is_sorted, true), "unsorted results are not supported");
  const Names results =
      op.add_several("TopK", {op.input(0), op.sizes(1)}, {{"axis", op.integer(axis)}}, 2);
  op.set_output(results[0]);
  op.set_output(op.cast(results[1], DataType::int32), Layout::stored, 1);
}

void cumulative_sum(Primitive& op) {
  enum Field { exclusive, reverse };
  op.set_output(op.add("CumSum",
                       {op.input(0), op.constant(Tensor({}, Shape{op.constant_integer(1)}))},
                       {{"exclusive", int64_t{op.fields().flag(exclusive)}},
                        {"reverse", int64_t{op.fields().flag(reverse)}}}));
}

}  // namespace

Rules reduction_rules() {
  return {{"ArgMaxFusion", [](Primitive& op) { find_extreme(op, "ArgMax"); }},
          {"ArgMinFusion", [](Primitive& op) { find_extreme(op, "ArgMin"); }},
          {"CumSum", cumulative_sum},
          {"ReduceFusion", reduce},
          {"TopKFusion", top_k}};
}

}  // namespace taut::mindspore

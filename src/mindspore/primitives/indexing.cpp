// Primitives that take parts of tensors, or join them.
#include "mindspore/primitive.h"

namespace taut::mindspore {
namespace {

void concatenate(Primitive& op) {
  const Layout layout = op.shared_layout(op.input_count());
  op.set_output(op.add("Concat", op.inputs(layout), {{"axis", axis_in(layout, op.integer(0))}}),
                layout);
}

void stack(Primitive& op) {
  const Name axes = op.list({op.integer(0)});
  const auto widened = [&](const Name& x) { return op.add("Unsqueeze", {x, axes}); };
  op.set_output(
      op.add("Concat", transformed(op.inputs(Layout::stored), widened), {{"axis", op.integer(0)}}));
}

void split(Primitive& op) {
  enum Field { count, stated_sizes, axis };
  expect_valid(op.integer(count) == op.output_count() && op.output_count() > 0,
               "it makes {} parts, but has {} outputs", op.integer(count), op.output_count());
  const Layout layout = op.shared_layout(1);
  const Shape stated = op.integers(stated_sizes),
              sizes = op.input_count() > 1 ? op.constant_integers(1) : stated;
  Attributes attributes{{"axis", axis_in(layout, op.integer(axis))}};
  Names inputs{op.input(0, layout)};
  if (sizes.empty()) {
    attributes["num_outputs"] = op.integer(count);
  } else {
    expect_implemented(std::ranges::min(sizes) > 0, "parts of open size are not supported");
    inputs.push_back(op.list(sizes));
  }
  const Names parts = op.add_several("Split", inputs, attributes, op.output_count());
  for (int i = 0; i < length(parts); ++i) op.set_output(parts[i], layout, i);
}

void gather(Primitive& op) {
  const int64_t axis = op.constant_integer(2);
  op.set_output(op.add("Gather", {op.operand(0, axis), op.input(1)}, {{"axis", axis}}));
}

/// Its inputs are those of ONNX's Slice, except that the axes may be left out before the steps.
void strided_slice(Primitive& op) {
  for (int mask = 0; mask < 5; ++mask)
    expect_implemented(op.integer(mask) == 0, "masks are not supported");
  const bool has_axes = op.input_count() == 5;
  const Layout layout = has_axes && op.is_constant(3) ? op.shared_layout(1) : Layout::stored;
  Name axes;
  if (has_axes) {
    const auto moved = [&](int64_t axis) { return axis_in(layout, axis); };
    axes = op.is_constant(3) ? op.list(transformed(op.constant_integers(3), moved)) : op.sizes(3);
  }
  op.set_output(op.add("Slice", {op.input(0, layout), op.sizes(1), op.sizes(2), axes,
                                 op.sizes(has_axes ? 4 : 3)}),
                layout);
  op.set_output_rank(op.rank(0));
}

}  // namespace

Rules indexing_rules() {
  return {{"Concat", concatenate},
          {"Gather", gather},
          {"Split", split},
          {"Stack", stack},
          {"StridedSlice", strided_slice}};
}

}  // namespace taut::mindspore

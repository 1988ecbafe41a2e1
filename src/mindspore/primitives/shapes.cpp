// Primitives that read, change or fill shapes. Sizes are int32.
#include "mindspore/primitive.h"

namespace taut::mindspore {
namespace {

void transpose(Primitive& op) {
  const Shape order = op.constant_integers(1);
  op.set_output(op.add("Transpose", {op.input(0)}, {{"perm", order}}));
  op.set_output_rank(length(order));
}

void reshape(Primitive& op) {
  op.set_output(op.add("Reshape", {op.input(0), op.sizes(1)}));
  if (op.is_constant(1)) op.set_output_rank(length(op.constant_integers(1)));
}

/// The axes are a field, or the second input.
void change_rank(Primitive& op, const std::string& type) {
  const Shape stated = op.integers(0),
              axes = op.input_count() > 1 ? op.constant_integers(1) : stated;
  op.set_output(op.add(type, {op.input(0), axes.empty() ? "" : op.list(axes)}));
}

void broadcast(Primitive& op) {
  const Shape stated = op.integers(0);
  // -1 keeps the input's size, as 1 does in ONNX.
  const Name shape = op.input_count() > 1 ? op.sizes(1) : op.list(stated);
  const Name sizes =
      op.add("Where", {op.add("Equal", {shape, op.list({-1})}), op.list({1}), shape});
  op.set_output(op.add("Expand", {op.input(0), sizes}));
}

void tile(Primitive& op) {
  const Shape axes = op.integers(0);
  expect_implemented(std::ranges::equal(axes, axis_range(0, length(axes))),
                     "chosen axes are not supported");
  op.set_output(op.add("Tile", {op.input(0), op.sizes(1)}));
}

void constant_of_shape(Primitive& op) {
  enum Field { type, value };
  const std::vector<float> values = op.fields().list<float>(value);
  expect_implemented(values.size() == 1, "only a single value is supported");
  const Tensor filler = Tensor({1}, values).cast(element_type(op.integer(type)));
  op.set_output(op.add("ConstantOfShape", {op.sizes(0)}, {{"value", filler}}));
}

void range(Primitive& op) {
  expect_implemented(op.input_count() == 3, "bounds are supported only as inputs");
  op.fields().ignore({0, 1, 2, 3});  // the inputs replace them
  const auto scalar = [&](const Name& x) { return op.add("Reshape", {x, op.list({})}); };
  op.set_output(op.add("Range", transformed(op.inputs(Layout::stored), scalar)));
}

}  // namespace

Rules shape_rules() {
  return {{"BroadcastTo", broadcast},
          {"ConstantOfShape", constant_of_shape},
          {"ExpandDims",
           [](Primitive& op) {
             op.set_output(op.add("Unsqueeze", {op.input(0), op.sizes(1)}));
           }},
          {"Flatten",
           [](Primitive& op) {
             op.set_output(op.add("Flatten", {op.input(0)}, {{"axis", op.integer(0, 1)}}));
           }},
          {"Range", range},
          {"Reshape", reshape},
          {"Shape",
           [](Primitive& op) {
             op.set_output(op.cast(op.add("Shape", {op.input(0)}), DataType::int32));
           }},
          {"Squeeze", [](Primitive& op) { change_rank(op, "Squeeze"); }},
          {"TileFusion", tile},
          {"Transpose", transpose},
          {"Unsqueeze", [](Primitive& op) { change_rank(op, "Unsqueeze"); }}};
}

}  // namespace taut::mindspore

#include "mindspore/primitive.h"

#include "base/limits.h"
#include "base/tensor.h"
#include "mindspore/weights.h"

namespace taut::mindspore {
namespace {

constexpr int kImageRank = 4;

}  // namespace

int64_t axis_in(Layout layout, int64_t axis) {
  if (layout == Layout::stored) return axis;
  expect_valid(axis >= -kImageRank && axis < kImageRank, "an image has no axis {}", axis);
  return std::array{0, 2, 3, 1}[(axis + kImageRank) % kImageRank];
}

int Primitive::index_of(int input) const {
  expect_valid(input < input_count(), "it needs at least {} inputs, but has {}", input + 1,
               input_count());
  return node_.inputs[input];
}

const StoredTensor& Primitive::stored(int input) const {
  return translation_.contents.tensors[index_of(input)];
}

int Primitive::rank(int input) const {
  return is_constant(input) ? length(stored(input).shape)
                            : translation_.values[index_of(input)].rank;
}

Layout Primitive::shared_layout(int count) const {
  bool has_image = false;
  for (int i = 0; i < count; ++i) {
    if (is_constant(i) ? rank(i) > kImageRank : rank(i) != kImageRank) return Layout::stored;
    has_image = has_image || !translation_.values[index_of(i)].channels_first.empty();
  }
  return has_image ? Layout::channels_first : Layout::stored;
}

Name Primitive::input(int position, Layout layout) {
  if (layout == Layout::stored) return operand(position, 0);
  Name plain = input(position);
  const Name& held = translation_.values[index_of(position)].channels_first;
  if (!held.empty()) return held;
  if (is_constant(position) && rank(position) < kImageRank) {
    const Axes added = axis_range(0, kImageRank - rank(position));
    plain = add("Unsqueeze", {plain, list({added.begin(), added.end()})});
  }
  return add("Transpose", {plain}, {{"perm", Shape{0, 3, 1, 2}}});
}

Names Primitive::inputs(Layout layout) {
  return transformed(axis_range(0, input_count()), [&](int i) { return input(i, layout); });
}

Name Primitive::operand(int input, int64_t channel_axis) {
  used_inputs_.insert(input);
  const Name& name = translation_.values[index_of(input)].name;
  if (is_constant(input) && !translation_.model.constants.contains(name))
    translation_.model.constants[name] = weights(input, channel_axis);
  return name;
}

Name Primitive::sizes(int input) {
  if (is_constant(input)) return list(constant_integers(input));
  return add("Reshape", {cast(this->input(input), DataType::int64), list({-1})});
}

Tensor Primitive::weights(int input, int64_t channel_axis) {
  constexpr int kWeightsOnly = 4;
  expect_implemented(is_constant(input), "input {} is supported only as a constant", input);
  used_inputs_.insert(input);
  const StoredTensor& tensor = stored(input);
  expect_implemented(tensor.problem.empty(), "{}", tensor.problem);
  const bool is_quantized = node_.quantization == kWeightsOnly && !tensor.quantization.empty() &&
                            contains(std::array{DataType::int8, DataType::int16, DataType::int32},
                                     element_type(tensor.type));
  try {
    return is_quantized ? dequantized_weights(tensor, channel_axis, translation_.buffer)
                        : plain_weights(tensor, translation_.file);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_model) throw;
    fail(error.code(), "tensor {}: {}", quote(tensor.name), error.what());
  }
}

Shape Primitive::constant_integers(int input) {
  const Tensor tensor = weights(input);
  limits::expect_list(tensor.count());
  expect_valid(tensor.type() == DataType::int32 || tensor.type() == DataType::int64,
               "input {} must be int32 or int64, but is {}", input, tensor.type());
  return to_integers(tensor);
}

int64_t Primitive::constant_integer(int input) {
  const Shape values = constant_integers(input);
  expect_valid(values.size() == 1, "input {} must be one number, but has {}", input, values.size());
  return values[0];
}

Name Primitive::constant(const Tensor& tensor) {
  Name name = translation_.unused_name(node_.name + "/constant");
  translation_.model.constants[name] = tensor;
  return name;
}

Name Primitive::scalar_like(double value, const Name& like) {
  return add("CastLike", {constant(scalar_tensor(DataType::float32, value)), like});
}

Names Primitive::add_several(const std::string& type, const Names& inputs,
                             const Attributes& attributes, int count) {
  Names outputs(count);
  for (Name& name : outputs) name = translation_.unused_name(format("{}/{}", node_.name, type));
  translation_.model.nodes.push_back({.name = node_.name,
                                      .type = type,
                                      .inputs = inputs,
                                      .outputs = outputs,
                                      .attributes = attributes,
                                      .position = length(translation_.model.nodes)});
  last_result_ = count == 1 ? outputs[0] : "";
  return outputs;
}

Name Primitive::add(const std::string& type, const Names& inputs, const Attributes& attributes) {
  return add_several(type, inputs, attributes, 1)[0];
}

Name Primitive::cast(const Name& x, DataType type) {
  return add("Cast", {x}, {{"to", onnx::onnx_number(type)}});
}

void Primitive::set_output(const Name& value, Layout layout, int position) {
  expect_valid(position < output_count(), "it needs at least {} outputs, but has {}", position + 1,
               output_count());
  Translation::Value& output = translation_.values[node_.outputs[position]];
  if (layout == Layout::channels_first) {
    add("Transpose", {value}, {{"perm", Shape{0, 2, 3, 1}}});
    output.channels_first = value;
    output.rank = kImageRank;
  } else if (value != last_result_) {
    add("Identity", {value});
  }
  translation_.model.nodes.back().outputs = {output.name};
  last_result_.clear();
  ++outputs_set_;
}

void Primitive::set_output_rank(int rank) {
  if (rank < 0) return;
  for (const int output : node_.outputs) translation_.values[output].rank = rank;
}

void Primitive::expect_all_used() const {
  const std::optional<int> field = node_.fields.unread_field();
  expect_implemented(!field, "its field {} is not supported", field.value_or(0));
  expect_implemented(length(used_inputs_) == input_count(),
                     "its form with {} inputs is not supported", input_count());
  expect_implemented(outputs_set_ == output_count(), "its form with {} outputs is not supported",
                     output_count());
}

}  // namespace taut::mindspore

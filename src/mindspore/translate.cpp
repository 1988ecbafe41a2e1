#include <set>

#include "mindspore/model.h"
#include "mindspore/primitive.h"
#include "mindspore/weights.h"

namespace taut::mindspore {
namespace {

const Rules& all_rules() {
  static const Rules rules = [] {
    Rules all;
    for (const auto family : {activation_rules, arithmetic_rules, image_rules, indexing_rules,
                              layer_rules, reduction_rules, shape_rules, window_rules})
      all.merge(family());
    return all;
  }();
  return rules;
}

/// The inputs and outputs choose first, so that they keep their names.
void name_tensors(Translation& translation) {
  const Contents& contents = translation.contents;
  translation.values.resize(contents.tensors.size());
  for (const int index : concatenated(concatenated(contents.inputs, contents.outputs),
                                      axis_range(0, length(contents.tensors)))) {
    const StoredTensor& tensor = contents.tensors[index];
    Translation::Value& value = translation.values[index];
    if (!value.name.empty()) continue;
    value.name =
        translation.unused_name(tensor.name.empty() ? format("tensor_{}", index) : tensor.name);
    if (!tensor.shape.empty() && tensor.shape != Shape{-1}) value.rank = length(tensor.shape);
  }
}

void mark_computed(Translation& translation, int index) {
  Translation::Value& value = translation.values[index];
  expect_valid(!value.is_computed && !translation.model.constants.contains(value.name),
               "tensor {} is defined twice", quote(value.name));
  value.is_computed = true;
}

void add_input(Translation& translation, int index) {
  const StoredTensor& tensor = translation.contents.tensors[index];
  mark_computed(translation, index);
  onnx::Input input{.name = translation.values[index].name};
  for (const int64_t size : tensor.shape) {
    expect_valid(size >= -1, "input {} has the size {}", quote(input.name), size);
    input.shape.emplace_back(size);
  }
  try {
    input.type = element_type(tensor.type);
    expect_implemented(input.type != DataType::float16, "float16 is supported only for weights");
  } catch (const Error& error) {
    translation.model.unsupported.push_back(
        format("input {}: {}", quote(input.name), error.what()));
  }
  translation.model.inputs.push_back(input);
}

void translate_node(Translation& translation, StoredNode& node, const std::string& type) {
  constexpr int kNotQuantized = 0, kQuantizedWeights = 4;
  const auto rule = all_rules().find(type);
  expect_implemented(rule != all_rules().end(), "the primitive is not supported");
  expect_implemented(node.quantization == kNotQuantized || node.quantization == kQuantizedWeights,
                     "quantized activations are not supported; convert with WEIGHT_QUANT");
  Primitive primitive(translation, node);
  rule->second(primitive);
  primitive.expect_all_used();
}

void add_nodes(Translation& translation) {
  std::map<std::string, Names> refused;  // the nodes' names, by the problem
  for (StoredNode& node : translation.contents.nodes) {
    const std::string type = primitive_name(node.primitive);
    try {
      translate_node(translation, node, type);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported)
        fail(error.code(), "node {} ({}): {}", quote(node.name), type, error.what());
      refused[format("{}: {}", type, error.what())].push_back(quote(node.name));
    }
    for (const int output : node.outputs) mark_computed(translation, output);
  }
  for (const auto& [problem, names] : refused) {
    translation.model.unsupported.push_back(
        format("{} ({} {})", problem, names.size() == 1 ? "node" : "nodes", join(names, ", ")));
  }
}

/// Tensors pass between subgraphs in ways that are not followed, so only primitives are listed.
void refuse_control_flow(Translation& translation) {
  std::set<std::string> missing;
  for (const StoredNode& node : translation.contents.nodes) {
    const std::string type = primitive_name(node.primitive);
    if (!all_rules().contains(type)) missing.insert(type);
  }
  translation.model.unsupported.emplace_back("control flow is not supported in .ms files");
  for (const std::string& type : missing)
    translation.model.unsupported.push_back(type + ": the primitive is not supported");
}

void add_output(Translation& translation, int index) {
  const Translation::Value& value = translation.values[index];
  if (!value.is_computed) {
    with_place([&] { return format("output {}", quote(value.name)); },
               [&] {
                 translation.model.constants[value.name] =
                     plain_weights(translation.contents.tensors[index], translation.file);
               });
  }
  if (std::ranges::count(translation.model.outputs, value.name, &onnx::Output::name) == 0)
    translation.model.outputs.push_back({value.name, value.name});
}

}  // namespace

onnx::Model translate(const SharedBytes& file) {
  Buffer buffer(file.view);
  Translation translation{file, buffer, read_contents(buffer)};
  if (translation.contents.has_control_flow) {
    refuse_control_flow(translation);
    return std::move(translation.model);
  }
  expect_valid(!translation.contents.outputs.empty(), "it has no outputs");
  name_tensors(translation);
  for (const int index : translation.contents.inputs) add_input(translation, index);
  add_nodes(translation);
  for (const int index : translation.contents.outputs) add_output(translation, index);
  return std::move(translation.model);
}

}  // namespace taut::mindspore

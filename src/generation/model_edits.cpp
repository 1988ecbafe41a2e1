#include "generation/model_edits.h"

#include <unordered_set>

#include "base/format.h"
#include "base/lists.h"

namespace taut::generation {
namespace {

onnx::Node* find_producer(onnx::Model& model, const std::string& name) {
  const auto found = std::ranges::find_if(
      model.nodes, [&](const onnx::Node& node) { return contains(node.outputs, name); });
  return found == model.nodes.end() ? nullptr : &*found;
}

bool is_made_of_constants(onnx::Model& model, const std::string& name) {
  if (name.empty() || model.constants.contains(name)) return true;
  const onnx::Node* node = find_producer(model, name);
  const std::vector<std::string> passing{"Constant", "Identity", "Transpose", "Cast",
                                         "DequantizeLinear"};
  return node != nullptr && contains(passing, node->type) &&
         std::ranges::all_of(node->inputs,
                             [&](const auto& own) { return is_made_of_constants(model, own); });
}

}  // namespace

onnx::Input* find_input(onnx::Model& model, const std::string& name) {
  const auto found = std::ranges::find(model.inputs, name, &onnx::Input::name);
  return found == model.inputs.end() ? nullptr : &*found;
}

std::string NodeAdder::new_name() const {
  return format("taut.generate/{}", model_.nodes.size() + model_.constants.size());
}

std::string NodeAdder::add(const std::string& type, const std::vector<std::string>& inputs,
                           const Attributes& attributes) {
  std::string name = new_name();
  model_.nodes.push_back(
      {.name = name, .type = type, .inputs = inputs, .outputs = {name}, .attributes = attributes});
  return name;
}

std::string NodeAdder::integers(const Shape& shape, const std::vector<int64_t>& values) {
  std::string name = new_name();
  model_.constants[name] = Tensor(shape, values);
  return name;
}

std::string NodeAdder::size_of(const std::string& tensor, int axis) {
  return add("Gather", {add("Shape", {tensor}), integer(axis)});
}

std::string NodeAdder::filled(int64_t value, const std::string& rows, const std::string& columns) {
  const std::string one = integers({1}, {1});
  const std::string shape =
      add("Concat", {add("Reshape", {rows, one}), add("Reshape", {columns, one})},
          {{"axis", int64_t{0}}});
  return add("Expand", {integer(value), shape});
}

void NodeAdder::compute_input(const std::string& name, const std::string& value) {
  const onnx::Input* input = find_input(model_, name);
  if (input == nullptr) return;
  add("Cast", {value}, {{"to", onnx::onnx_number(input->type)}});
  model_.nodes.back().outputs = {name};
  std::erase_if(model_.inputs, [&](const onnx::Input& own) { return own.name == name; });
}

bool take_branch(onnx::Model& model, const std::string& flag, bool way) {
  if (find_input(model, flag) == nullptr) return false;
  for (const onnx::Node& node : std::exchange(model.nodes, {})) {
    const auto branch = node.graphs.find(way ? "then_branch" : "else_branch");
    if (node.inputs != std::vector{flag} || branch == node.graphs.end() ||
        branch->second->outputs.size() != node.outputs.size()) {
      model.nodes.push_back(node);
      continue;
    }
    const onnx::Subgraph& taken = *branch->second;
    model.constants.insert(taken.constants.begin(), taken.constants.end());
    model.nodes = concatenated(std::move(model.nodes), taken.nodes);
    for (int i = 0; i < length(node.outputs); ++i) {
      if (taken.outputs[i].value == node.outputs[i]) continue;
      model.nodes.push_back({.name = node.name,
                             .type = "Identity",
                             .inputs = {taken.outputs[i].value},
                             .outputs = {node.outputs[i]}});
    }
  }
  NodeAdder nodes(model);
  nodes.compute_input(flag, nodes.integers({1}, {way ? 1 : 0}));
  return true;
}

void remove_unused(onnx::Model& model) {
  onnx::sort_nodes(model);
  std::unordered_set<std::string> needed;
  for (const onnx::Output& output : model.outputs) needed.insert(output.value);
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  std::vector<onnx::Node> kept;
  for (int i = length(model.nodes) - 1; i >= 0; --i) {
    onnx::Node& node = model.nodes[i];
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    for (std::string& name : onnx::names_read(node)) needed.insert(std::move(name));
    needed.erase("");
    kept.push_back(std::move(node));
  }
  model.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  std::erase_if(model.inputs, [&](const onnx::Input& input) { return !is_needed(input.name); });
}

std::string* find_hidden_states(onnx::Model& model, const std::string& logits) {
  const std::vector<std::string> elementwise{"Identity", "Cast", "Add", "Mul", "Div", "Tanh"};
  for (onnx::Node* node = find_producer(model, logits); node != nullptr;) {
    std::vector<std::string> varying = node->inputs;
    std::erase_if(varying, [&](const auto& name) { return is_made_of_constants(model, name); });
    if (varying.size() != 1) return nullptr;
    if (node->type == "MatMul" || node->type == "MatMulNBits")
      return varying[0] == node->inputs[0] ? node->inputs.data() : nullptr;
    node = contains(elementwise, node->type) ? find_producer(model, varying[0]) : nullptr;
  }
  return nullptr;
}

}  // namespace taut::generation

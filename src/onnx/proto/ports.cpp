#include "onnx/proto/ports.h"

#include "base/error.h"
#include "base/lists.h"

namespace taut::onnx {
namespace {

using Renaming = std::map<std::string, std::string>;

void rename(std::string& name, const Renaming& names) {
  if (const auto found = names.find(name); found != names.end()) name = found->second;
}

void rename_reads(Subgraph& graph, const Renaming& names) {
  for (Node& node : graph.nodes) node = with_reads_renamed(std::move(node), names);
  for (Output& output : graph.outputs) rename(output.value, names);
}

/// The graph's own tensors hide those of the same names outside it.
Renaming seen_from(const Subgraph& graph, Renaming names) {
  for (const Input& input : graph.inputs) names.erase(input.name);
  for (const auto& entry : graph.constants) names.erase(entry.first);
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) names.erase(output);
  }
  return names;
}

bool is_taken(const Model& model, const std::string& name) {
  return seen_from(model, {{name, name}}).empty();
}

std::string fresh_name(const Model& model, std::string name) {
  while (is_taken(model, name)) name += "_";
  return name;
}

template <class Port>
Port& port_named(std::vector<Port>& ports, const std::string& name, std::string_view kind) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end())
    fail(ErrorCode::invalid_argument, "the network has no {} {}", kind, quote(name));
  return *found;
}

Node cast_node(const std::string& from, const std::string& to, DataType type) {
  return {.name = to,
          .type = "Cast",
          .inputs = {from},
          .outputs = {to},
          .attributes = {{"to", onnx_number(type)}}};
}

}  // namespace

Node with_reads_renamed(Node node, const Renaming& names) {
  for (std::string& input : node.inputs) rename(input, names);
  for (auto& entry : node.graphs) {
    entry.second = std::make_shared<Subgraph>(*entry.second);
    rename_reads(*entry.second, seen_from(*entry.second, names));
  }
  return node;
}

void rename_input(Model& model, const std::string& name, const std::string& new_name) {
  if (new_name == name) return;
  if (new_name.empty() || is_taken(model, new_name)) {
    fail(ErrorCode::invalid_argument, "an input needs a name of its own, but {} is {}",
         quote(new_name), new_name.empty() ? "empty" : "taken");
  }
  port_named(model.inputs, name, "input").name = new_name;
  rename_reads(model, {{name, new_name}});
}

void retype_input(Model& model, const std::string& name, DataType type) {
  Input& input = port_named(model.inputs, name, "input");
  if (input.type == type) return;
  const std::string converted = fresh_name(model, format("{} as {}", name, input.type));
  rename_reads(model, {{name, converted}});
  model.nodes.insert(model.nodes.begin(), cast_node(name, converted, input.type));
  input.type = type;
}

void retype_output(Model& model, const std::string& name, DataType type) {
  Output& output = port_named(model.outputs, name, "output");
  const std::string converted = fresh_name(model, format("{} as {}", name, type));
  model.nodes.push_back(cast_node(output.value, converted, type));
  output.value = converted;
}

}  // namespace taut::onnx

#include "onnx/model.h"

#include <queue>

#include "base/error.h"
#include "base/lists.h"

namespace taut::onnx {

std::string to_string(const Node& node) {
  return format("node {} ({}{})", quote(node.name), node.domain.empty() ? "" : node.domain + ".",
                node.type);
}

void sort_nodes(Model& model) {
  constexpr int kGiven = -1;
  std::unordered_map<std::string_view, int> producers;
  const auto define = [&](const std::string& name, int producer) {
    expect_valid(name.empty() || producers.emplace(name, producer).second,
                 "tensor {} is defined twice", quote(name));
  };
  for (const Input& input : model.inputs) define(input.name, kGiven);
  for (const auto& entry : model.constants) define(entry.first, kGiven);
  const int count = length(model.nodes);
  for (int i = 0; i < count; ++i) {
    for (const std::string& name : model.nodes[i].outputs) define(name, i);
  }
  for (const Output& output : model.outputs) {
    expect_valid(producers.contains(output.value), "nothing computes output {}",
                 quote(output.name));
  }

  std::vector<int> waiting_for(count, 0);
  std::vector<std::vector<int>> readers(count);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;  // keeps a sorted list as it is
  for (int i = 0; i < count; ++i) {
    for (const std::string& name : model.nodes[i].inputs) {
      if (name.empty()) continue;
      const auto found = producers.find(name);
      if (found == producers.end()) {
        fail(ErrorCode::invalid_model, "{}: its input {} is not defined", model.nodes[i],
             quote(name));
      }
      if (found->second == kGiven) continue;
      readers[found->second].push_back(i);
      ++waiting_for[i];
    }
    if (waiting_for[i] == 0) ready.push(i);
  }

  std::vector<Node> sorted;
  while (!ready.empty()) {
    const int next = ready.top();
    ready.pop();
    sorted.push_back(std::move(model.nodes[next]));
    for (const int reader : readers[next]) {
      if (--waiting_for[reader] == 0) ready.push(reader);
    }
  }
  for (int i = 0; i < count; ++i) {
    if (waiting_for[i] > 0)
      fail(ErrorCode::invalid_model, "{}: it depends on a cycle", model.nodes[i]);
  }
  model.nodes = std::move(sorted);
}

}  // namespace taut::onnx

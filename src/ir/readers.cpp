#include "ir/readers.h"

namespace taut::ir {

Readers::Readers(const Graph& graph) {
  for (const auto& node : graph.nodes()) {
    for (const Value operand : node->operands) {
      std::vector<Node*>& known = readers_[operand];
      if (known.empty() || known.back() != node.get()) known.push_back(node.get());
    }
  }
  for (const Output& output : graph.outputs()) readers_[output.value].push_back(nullptr);
}

const std::vector<Node*>& Readers::of(Value value) const {
  static const std::vector<Node*> kNone;
  const auto found = readers_.find(value);
  return found != readers_.end() ? found->second : kNone;
}

Node* Readers::sole_reader(Node& node) const {
  const std::vector<Node*>& readers = of(node.result());
  return node.results.size() == 1 && readers.size() == 1 ? readers[0] : nullptr;
}

}  // namespace taut::ir

// Which nodes read each value of a graph.
#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace taut::ir {

class Readers {
 public:
  explicit Readers(const Graph& graph);

  /// Each once, in the graph's order. A null stands for an output of the graph.
  const std::vector<Node*>& of(Value value) const;
  /// The one node that reads the one result of `node`, or null.
  Node* sole_reader(Node& node) const;

 private:
  std::unordered_map<Value, std::vector<Node*>> readers_;
};

}  // namespace taut::ir

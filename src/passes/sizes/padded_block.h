#pragma once

#include "passes/sizes/device_sizes.h"
#include "passes/sizes/padded_moves.h"

namespace taut::passes {

/// What the blocks of one graph share while they are padded.
class Padding {
 public:
  explicit Padding(const BoundOptions& options) : options_(options) {}

  SizeTable& table() { return table_; }
  /// The sizes that only a branch's results give, and that stay the host's.
  Dims& branch_sizes() { return branch_sizes_; }

  /// Takes note of a tensor of that exact shape, and throws `unsupported` if its padding costs too
  /// much. A view costs nothing.
  void count(const Dims& shape, bool is_view);
  bool has_padded() const { return has_padded_; }

  /// Calls `add`, and keeps the nodes that it adds to the graph from being stored in float16.
  Value protect(Graph& graph, const std::function<Value()>& add) const;
  /// Keeps a tensor from which rows are chosen in float32, as it is where the host finds their
  /// number. A detector's boxes and scores need those digits.
  Value keep_exact(Value x) const;

 private:
  const BoundOptions& options_;
  SizeTable table_;
  Dims branch_sizes_;
  bool has_padded_ = false;
  double elements_ = 0;  ///< Of the padded tensors, at the optimum sizes.
  double largest_ = 0;   ///< Of the others, at large sizes.
};

/// Makes a graph, or one region of it, again with padded tensors.
class PaddedBlock {
 public:
  /// `made` starts empty.
  PaddedBlock(Padding& padding, const Graph& old, Graph& made);

  /// Adds all the nodes and guards. Inputs that are added later come after the old ones.
  void add_nodes();
  /// For an output of the old graph.
  Padded output(int position) const { return padded(old_.outputs()[position].value); }
  SizeValues& sizes() { return sizes_; }

 private:
  Padded padded(Value old) const { return {values_.at(old), table_.resolve(old.shape())}; }
  void add_node(ir::Node& node);
  void add_found_sizes(ir::Node& node, const Dims& symbols);

  // These are in padded_control_flow.cpp.
  /// The device sizes that the node's regions need from around it.
  Dims find_captured_sizes(const ir::Node& node) const;
  /// The node's operands, and the values of those sizes.
  Values operands_with(const ir::Node& node, const Dims& captured);
  void receive_sizes(const Dims& captured);
  void add_branch(ir::Node& node, const op::If& old);
  void add_loop(ir::Node& node, const op::Loop& old);

  Padding& padding_;
  SizeTable& table_;
  const Graph& old_;
  Graph& graph_;
  SizeValues sizes_;
  std::unordered_map<Value, Value> values_;
  std::unordered_map<Value, Dims> read_;  ///< The sizes that each old tensor has been read as.
};

}  // namespace taut::passes

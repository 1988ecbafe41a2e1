#pragma once

#include "onnx/item.h"
#include "onnx/model.h"

namespace taut::onnx {

/// The names of one graph or function while it is imported.
class Scope {
 public:
  /// For the model's own graph. It keeps a reference to the model.
  Scope(const Model& model, ir::Graph& graph)
      : model_(model), source_(model), graph_(graph), opset_(model.opset) {}

  ir::Graph& graph() const { return graph_; }
  int64_t opset() const { return opset_; }
  int ranks() const { return model_.ranks; }
  std::string origin_of(const Node& node) const { return prefix_ + node.name; }

  void define(const std::string& name, const Item& item) { items_[name] = item; }
  Item find(const std::string& name);
  void add(const Node& node);
  /// Imports a graph that sees this one's names into `body`, or into the same graph if that is
  /// null.
  Items run_nested(const Subgraph& source, ir::Body* body, const Items& arguments);
  /// `ir::read_sizes`, which gives the same sizes for the same value.
  Dims read(Value sizes);

 private:
  Scope(const Scope& outer, const Subgraph& source, ir::Graph& graph);

  Items run(const Items& arguments);
  Items import(const Node& node, Items inputs);
  Items call(const Definition& function, const Node& node, const Items& arguments) const;
  Node with_callers_attributes(Node node) const;

  const Model& model_;
  const Subgraph& source_;
  ir::Graph& graph_;
  int64_t opset_;
  Scope* outer_ = nullptr;
  ir::Body* body_ = nullptr;
  const Attributes* callers_attributes_ = nullptr;
  std::string prefix_;
  int depth_ = 0;
  std::unordered_map<std::string, Item> items_;
  std::unordered_map<Value, Dims> read_;
};

}  // namespace taut::onnx

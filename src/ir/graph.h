// The typed SSA graph. Nodes are always listed after their operands.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/ops.h"
#include "shape/guard.h"

namespace taut::ir {

struct Node;

/// One result of a node. The default value is null, and converts to false.
class Value {
 public:
  Value() = default;
  Value(Node* node, int index) : node_(node), index_(index) {}

  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Value&) const = default;

  Node& node() const { return *node_; }
  int index() const { return index_; }
  Graph& graph() const;
  const Type& type() const;
  DataType element() const { return type().element; }
  const Dims& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  /// The size of an axis, which counts from the end if it is negative.
  Dim size(int axis) const { return shape().at(axis < 0 ? axis + rank() : axis); }
  /// How many operands and outputs refer to it. In the middle of a pass it may count too many.
  int uses() const;

  /// The producer's attributes, if it is such an operation.
  template <class T>
  const T* as() const;
  /// Whether the producer maps this function.
  bool is(Function function) const;
  /// An operand of the producer.
  Value operand(int position = 0) const;

  /// Annotates how the value lies in memory, if it is ever stored.
  void set_order(const Axes& order) const;

 private:
  Node* node_ = nullptr;
  int index_ = 0;
};

struct Node {
  struct Result {
    Type type;
    int uses = 0;
    Value replacement = {};
  };

  Graph* graph = nullptr;
  Op op;
  Values operands;
  std::vector<Result> results;
  /// The user's names for the nodes that this one came from.
  std::vector<std::string> origins;
  /// The user's names for the tensors that its first result equals.
  std::vector<std::string> names;
  /// Their type, if the result holds them narrowed.
  std::optional<DataType> named_type;
  /// In a fused graph, in place of those.
  std::vector<Watchable> watchables;
  /// Set while nothing uses the node, and its own uses of its operands are not counted.
  bool released = false;

  Value result(int index = 0) { return {this, index}; }
  Values all_results();
};

struct Output {
  std::string name;
  Value value;
};

/// Looks at one value, and returns an equal one to use instead, or null. It may add nodes.
using Rule = std::function<Value(Value)>;

class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;  // nodes point back at their graph
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  /// Adds a node with one result, and returns that result or what the eager rule makes of it.
  Value add(Op operation, Values operands = {});
  /// Adds a node exactly as given.
  Node& append(Op operation, Values operands);
  void add_output(std::string name, Value value);
  void set_output(int position, Value value);
  /// Demands that `zero` is 0: now if that can be decided, and otherwise when shapes are bound.
  void require(Dim zero, const std::string& rule);

  /// An empty graph for an `if` or a loop of this one. It has the same origins and eager rule.
  Region make_region() const;
  /// An empty graph to experiment in. Its fresh sizes differ from those that this one has so far.
  Region make_scratch() const;
  /// A symbol that is new to this graph and all that it is made with.
  Dim fresh_size(SizeRange range);
  /// Keeps `fresh_size` from choosing this name.
  void reserve_size_name(std::string_view name);
  static constexpr std::string_view kFreshPrefix = "found_";

  /// Whether a constant of so many elements may be computed now. Each is paid for from what the
  /// graph's own constants have earned, so that no model can keep a build folding without end.
  bool pay_for_folding(int64_t count);
  /// Before a pass: enough for it to convert every weight, whatever earlier ones have spent.
  void renew_folding_allowance();

  const std::vector<std::unique_ptr<Node>>& nodes() const { return nodes_; }
  const Values& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  const std::vector<Guard>& guards() const { return guards_; }

  /// The origins that nodes added from now on get.
  void set_origins(std::vector<std::string> origins) { origins_ = std::move(origins); }
  /// A rule that every node added from now on passes through. Empty for none.
  void set_eager_rule(Rule rule) { eager_rule_ = std::move(rule); }

  /// Offers the first result of each input, and of each used node that is not for the host, to
  /// `rule`, once and in order, with its operands already replaced. The nodes that the rule adds
  /// come just after it. A node that replaces one of the same operation does so in all its results.
  /// Unused nodes are then dropped.
  void rewrite(const Rule& rule);
  /// The same, for a rule that returns a value for each of a node's results, or none.
  void rewrite_nodes(const std::function<Values(Node&)>& rule);
  /// Keeps every input.
  void remove_unused_nodes();
  /// Makes the last `count` inputs the first.
  void move_inputs_to_front(int count);
  /// They must be unused.
  void remove_inputs(const Values& inputs);

 private:
  void replace(Value old, Value replacement, bool inherits_origins);

  std::vector<std::unique_ptr<Node>> nodes_;
  Values inputs_;
  std::vector<Output> outputs_;
  std::vector<Guard> guards_;
  std::vector<std::string> origins_;
  Rule eager_rule_;
  /// With its regions.
  struct Shared {
    int64_t symbol_count = 0;
    int64_t folding_allowance = int64_t{1} << 26;  ///< In elements.
    int64_t unfolded_elements = 0;                 ///< Of the constants that no folding made.
  };
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

/// Visits the graph, and then those of its `if`s and loops at any depth.
void for_each_graph(Graph& graph, const std::function<void(Graph&)>& visit);
/// The symbols that its operations mention, leaving out their regions.
Dims symbols_of(const Graph& graph);

/// Visits each size in an operation's attributes.
template <class T, class Visitor>
void for_each_size(T& attribute, const Visitor& visit) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, Dim>) {
    visit(attribute);
  } else if constexpr (std::is_same_v<Plain, Dims>) {
    for (auto& size : attribute) visit(size);
  } else if constexpr (std::is_same_v<T, op::Composite>) {
    for (Dim* size : attribute.sizes()) visit(*size);
  } else if constexpr (std::is_same_v<T, const op::Composite>) {
    op::Composite copy = attribute;
    for_each_size(copy, visit);
  } else if constexpr (HasFields<Plain>) {
    for_each_field(attribute, [&](auto& member) { for_each_size(member, visit); });
  }
}

/// Checks the order of the nodes, their types and their use counts. Throws `internal`.
void verify(const Graph& graph);

inline Graph& Value::graph() const { return *node_->graph; }
inline const Type& Value::type() const { return node_->results[index_].type; }
inline int Value::uses() const { return node_->results[index_].uses; }
inline Value Value::operand(int position) const { return node_->operands.at(position); }

template <class T>
const T* Value::as() const {
  if constexpr (IsComposite<T>) {
    const auto* composite = as<op::Composite>();
    return composite != nullptr ? composite->as<T>() : nullptr;
  } else {
    return node_ != nullptr ? std::get_if<T>(&node_->op) : nullptr;
  }
}

inline bool Value::is(Function function) const {
  return as<op::Map>() != nullptr && as<op::Map>()->function == function;
}

}  // namespace taut::ir

template <>
struct std::hash<taut::ir::Value> {
  std::size_t operator()(const taut::ir::Value& value) const {
    return value ? std::hash<const void*>()(&value.node()) + value.index() : 0;
  }
};

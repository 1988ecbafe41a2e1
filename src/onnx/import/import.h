// What the importer of one operator works with.
#pragma once

#include <set>

#include "ir/decompose.h"
#include "ir/match.h"
#include "onnx/import/item.h"
#include "onnx/proto/model.h"

namespace taut::onnx {

using ir::add_composite;
using ir::Function;
using ir::Reduction;

class Scope;

/// One node, with its operands already imported.
class Import {
 public:
  Import(Scope& scope, const Node& node, Items inputs);

  Scope& scope() const { return scope_; }
  ir::Graph& graph() const { return graph_; }
  int64_t opset() const { return opset_; }
  /// As `Model::ranks`.
  int ranks() const;
  const std::string& name() const { return node_.name; }
  int input_count() const { return length(inputs_); }
  int output_count() const { return length(node_.outputs); }
  bool wants_output(int position) const;

  bool has_input(int position) const;
  const Item& item(int position) const;
  /// Empty if it is left out.
  Item optional_item(int position) const { return has_input(position) ? item(position) : Item(); }
  /// Marks inputs as read that make no difference here.
  void ignore_inputs(std::initializer_list<int> positions) { read_inputs_.insert(positions); }
  /// Those from `first` on.
  Items items(int first = 0) const;
  /// A tensor of a type that is not narrow.
  Value input(int position) const;
  /// The same, which must have that many axes.
  Value input(int position, int rank) const;
  /// Null if it is left out.
  Value optional_input(int position) const {
    return has_input(position) ? input(position) : Value();
  }
  /// All of them. There is at least one.
  Values inputs() const;
  /// Whether the contents of an integer input follow from data, rather than shapes and constants.
  /// Asking does not count as reading it.
  bool is_from_data(int position) const;
  /// The contents of an integer input. Those that follow from data are read when the plan runs.
  Dims sizes(int position) const;
  /// The same for an input of one element.
  Dim size(int position) const;
  /// The same, where they must not vary at all.
  std::vector<int64_t> integers(int position) const;
  /// A list that was attribute `name` before opset `since`, and is an input from then on.
  std::optional<Dims> list(const std::string& name, int position, int64_t since);

  /// The graph that an attribute holds.
  const Subgraph& subgraph(const std::string& name);
  /// Imports it into `body`, or into this node's graph if that is null.
  Items run(const std::string& name, ir::Body* body, const Items& arguments);

  /// Imports the node, with its attributes, as an operator of another type on other inputs.
  Items import_as(const std::string& type, Items inputs);
  /// The first result of another operator, in its newest form and with only these attributes.
  Value apply(const std::string& type, Items inputs, Attributes attributes = {});

  bool has_attribute(const std::string& name) const { return node_.attributes.contains(name); }
  template <class T>
  bool has_attribute_of(const std::string& name) const {
    return has_attribute(name) && std::holds_alternative<T>(node_.attributes.at(name));
  }
  /// Marks attributes as read that make no difference here.
  void ignore(std::initializer_list<const char*> names) {
    read_.insert(names.begin(), names.end());
  }

  template <class T>
  T attribute(const std::string& name) {
    expect_valid(has_attribute(name), "attribute {} is missing", quote(name));
    read_.insert(name);
    const Attribute& value = node_.attributes.at(name);
    if constexpr (std::is_same_v<T, double>) {
      if (const auto* whole = std::get_if<int64_t>(&value)) return static_cast<double>(*whole);
    }
    expect_valid(std::holds_alternative<T>(value), "attribute {} has the wrong type", quote(name));
    return std::get<T>(value);
  }

  int64_t integer(const std::string& name, int64_t fallback) {
    return attribute_or(name, fallback);
  }
  bool flag(const std::string& name, bool fallback = false) {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  double real(const std::string& name, double fallback) { return attribute_or(name, fallback); }
  std::string text(const std::string& name, std::string fallback) {
    return attribute_or(name, std::move(fallback));
  }
  Shape integers(const std::string& name, Shape fallback) {
    return attribute_or(name, std::move(fallback));
  }

  std::vector<double> reals(const std::string& name) {
    return attribute_or(name, std::vector<double>{});
  }
  /// A text that must be one of these. The first is the default.
  std::string choice(const std::string& name, const std::vector<std::string>& options);
  /// An axis of the first input.
  int axis(const std::string& name, int64_t fallback);

  /// Throws if the importer left an input or an attribute unread, so that none is ignored silently.
  void expect_all_read() const;

 private:
  void expect_all_inputs_read() const;
  /// This node on other inputs. Those that are its own keep their names, for errors.
  Node with_inputs(const Items& inputs) const;

  template <class T>
  T attribute_or(const std::string& name, T fallback) {
    return has_attribute(name) ? attribute<T>(name) : fallback;
  }

  Scope& scope_;
  ir::Graph& graph_;
  const Node& node_;
  Items inputs_;
  int64_t opset_;
  std::set<std::string> read_;
  mutable std::set<int> read_inputs_;
};

/// Counts a negative axis from the end, and checks it.
int normalize_axis(Dim axis, int rank);
/// The same for each. They must differ.
Axes normalize_axes(const Dims& axes, int rank);

/// A function of the first input that takes several steps is computed in float32 at least.
inline auto widened(Value (*body)(Import&, Value)) {
  return [=](Import& op) { return cast(body(op, widen(op.input(0))), op.input(0).element()); };
}

struct Operator {
  std::string_view name;  ///< After its domain, unless that is ai.onnx.
  std::function<Items(Import&)> import;

  /// `body` returns one value or item, or several.
  template <class Body>
  Operator(std::string_view type, Body body)
      : name(type), import([body](Import& op) { return as_items(body(op)); }) {}

 private:
  static Items as_items(const Item& item) { return {item}; }
  static Items as_items(const Values& values) { return {values.begin(), values.end()}; }
  static Items as_items(Items items) { return items; }
};

using Operators = std::vector<Operator>;

// One file a family.
Operators activation_operators();
Operators arithmetic_operators();
Operators attention_operators();
Operators collective_operators();
Operators contraction_operators();
Operators control_operators();
Operators experimental_operators();
Operators exponential_operators();
Operators indexing_operators();
Operators loss_operators();
Operators microsoft_operators();
Operators microsoft_attention_operators();
Operators microsoft_expert_operators();
Operators microsoft_vision_operators();
Operators mmdeploy_operators();
Operators normalization_operators();
Operators ordering_operators();
Operators packing_operators();
Operators quantization_operators();
Operators quantized_layer_operators();
Operators microsoft_quantized_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators sampling_operators();
Operators scatter_operators();
Operators sequence_operators();
Operators shape_operators();
Operators signal_operators();
Operators source_operators();
Operators tensorrt_operators();
Operators window_operators();

}  // namespace taut::onnx

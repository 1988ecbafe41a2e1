// What the importer of one operator works with.
#pragma once

#include <set>

#include "ir/build.h"
#include "ir/match.h"
#include "onnx/model.h"

namespace taut::onnx {

using ir::Function;
using ir::Reduction;
using ir::Value;
using ir::Values;

/// One node, with its operands already imported.
class Import {
 public:
  Import(ir::Graph& graph, const Node& node, Values inputs, int64_t opset)
      : graph_(graph), node_(node), inputs_(std::move(inputs)), opset_(opset) {}

  ir::Graph& graph() const { return graph_; }
  int64_t opset() const { return opset_; }
  int output_count() const { return length(node_.outputs); }
  bool wants_output(int position) const;

  bool has_input(int position) const;
  Value input(int position) const;
  /// All of them. There is at least one.
  Values inputs() const;
  /// The contents of an integer input that must be known from shapes and constants alone.
  Dims sizes(int position) const;
  /// The same, where they must not vary at all.
  std::vector<int64_t> integers(int position) const;
  /// A list that was attribute `name` before opset `since`, and is an input from then on.
  std::optional<Dims> list(const std::string& name, int position, int64_t since);

  bool has_attribute(const std::string& name) const { return node_.attributes.contains(name); }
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

  /// Throws if the importer left an attribute unread, so that none is ignored silently.
  void expect_all_attributes_read() const;

 private:
  template <class T>
  T attribute_or(const std::string& name, T fallback) {
    return has_attribute(name) ? attribute<T>(name) : fallback;
  }

  ir::Graph& graph_;
  const Node& node_;
  Values inputs_;
  int64_t opset_;
  std::set<std::string> read_;
};

/// Counts a negative axis from the end, and checks it.
int normalize_axis(Dim axis, int rank);
/// The same for each. They must differ.
Axes normalize_axes(const Dims& axes, int rank);

struct Operator {
  std::string_view name;
  std::function<Values(Import&)> import;

  /// `body` returns one value or several.
  template <class Body>
  Operator(std::string_view type, Body body)
      : name(type), import([body](Import& op) { return Values{body(op)}; }) {}
};

using Operators = std::vector<Operator>;

// One file a family.
Operators activation_operators();
Operators arithmetic_operators();
Operators contraction_operators();
Operators indexing_operators();
Operators normalization_operators();
Operators reduction_operators();
Operators shape_operators();
Operators source_operators();
Operators window_operators();

}  // namespace taut::onnx

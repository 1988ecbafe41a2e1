#include "onnx/importer.h"

#include <unordered_set>

#include "onnx/import.h"
#include "reference/fold.h"

namespace taut::onnx {
namespace {

const std::map<std::string_view, Operator>& operator_table() {
  static const auto table = [] {
    std::map<std::string_view, Operator> all;
    for (const auto family : {activation_operators, arithmetic_operators, contraction_operators,
                              indexing_operators, normalization_operators, reduction_operators,
                              shape_operators, source_operators, window_operators}) {
      for (const Operator& entry : family()) all.emplace(entry.name, entry);
    }
    return all;
  }();
  return table;
}

/// What is wrong with the node whatever its operands are, or nothing.
std::string obstacle(const Node& node) {
  const bool known = node.domain.empty() && operator_table().contains(node.type);
  return known ? node.problem : "the operator is not supported";
}

/// Collects what is not supported, so that the user hears of all of it at once.
class Refusals {
 public:
  explicit Refusals(const Model& model) : lines_(model.unsupported) {
    for (const Node& node : model.nodes) {
      if (const std::string reason = obstacle(node); !reason.empty()) add(node, reason);
    }
  }

  void add(const Node& node, const std::string& reason) {
    const std::string type = node.domain.empty() ? node.type : node.domain + "." + node.type;
    nodes_[format("{}: {}", type, reason)].push_back(quote(node.name));
  }

  void throw_if_any() {
    for (const auto& [problem, names] : nodes_) {
      lines_.push_back(
          format("{} ({} {})", problem, names.size() == 1 ? "node" : "nodes", join(names, ", ")));
    }
    if (!lines_.empty()) {
      fail(ErrorCode::unsupported, "the model has parts that Taut cannot run:\n  {}",
           join(lines_, "\n  "));
    }
  }

 private:
  std::vector<std::string> lines_;
  std::map<std::string, std::vector<std::string>> nodes_;
};

Value fold_small(Value value) {
  constexpr int64_t kMostElements = 4096;  // weights wait for the passes
  const Value folded = reference::fold_constant(value, kMostElements);
  return folded ? folded : reference::fold_sizes(value);
}

}  // namespace

void expect_supported(const Model& model) { Refusals(model).throw_if_any(); }

Importer::Importer(const Model& model, const std::vector<Profile>& profiles)
    : model_(model), input_shapes_(model.inputs, profiles) {
  expect_supported(model);
  graph_->set_eager_rule(fold_small);
  for (const Input& input : model.inputs) add(input);

  Refusals refusals(model);
  std::unordered_set<std::string_view> missing;
  const auto is_missing = [&](const std::string& name) {
    return !name.empty() && missing.contains(name);
  };
  for (const Node& node : model.nodes) {
    try {
      if (std::ranges::none_of(node.inputs, is_missing)) {
        add(node);
        continue;
      }
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
      refusals.add(node, std::string(error.what()).substr(to_string(node).size() + 2));
    }
    missing.insert(node.outputs.begin(), node.outputs.end());
  }
  refusals.throw_if_any();
}

void Importer::add(const Input& input) {
  values_[input.name] = with_place(
      [&] { return "input " + quote(input.name); },
      [&] {
        return graph_->add(ir::op::Input{input.name, {input.type, input_shapes_.shape_of(input)}});
      });
}

void Importer::add(const Node& node) {
  with_place([&] { return node; },
             [&] {
               if (const std::string reason = obstacle(node); !reason.empty())
                 fail(ErrorCode::unsupported, "{}", reason);
               graph_->set_origins({node.name});
               const auto operand = [&](const std::string& name) {
                 return name.empty() ? Value() : value(name);
               };
               Import op(*graph_, node, transformed(node.inputs, operand), model_.opset);
               const Values results = operator_table().at(node.type).import(op);
               op.expect_all_attributes_read();
               for (int i = length(results); i < op.output_count(); ++i) {
                 if (op.wants_output(i))
                   fail(ErrorCode::unsupported, "output {} is not supported", i);
               }
               for (int i = 0; i < op.output_count(); ++i) {
                 if (op.wants_output(i)) values_[node.outputs[i]] = results[i];
               }
             });
}

Value Importer::value(const std::string& name) {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  const auto weight = model_.constants.find(name);
  if (weight == model_.constants.end()) {
    fail(ErrorCode::invalid_argument, "the network has no tensor {}", quote(name));
  }
  return values_[name] = ir::constant(*graph_, weight->second);
}

std::unique_ptr<ir::Graph> Importer::finish() {
  expect_valid(!model_.outputs.empty(), "the network has no outputs");
  for (const Output& output : model_.outputs) graph_->add_output(output.name, value(output.value));
  graph_->set_eager_rule({});
  graph_->set_origins({});
  graph_->remove_unused_nodes();
  return std::move(graph_);
}

}  // namespace taut::onnx

#include <unordered_map>

#include "base/tensor.h"
#include "ir/text.h"
#include "shape/definitions.h"

namespace taut::ir {
namespace {

constexpr int64_t kMostInlineElements = 16;

class Printer {
 public:
  explicit Printer(const PrintOptions& options) : options_(options) {}

  std::string whole(const Graph& graph) {
    const std::string body = statements(graph);
    std::string declarations;
    for (const Dim& variable : variables_) {
      const Atom& atom = *variable.atom();
      if (atom.kind != Atom::Kind::symbol) continue;
      declarations += format("size {} {} {} {}\n", atom.name, atom.range.min, atom.range.optimum,
                             atom.range.max >= kUnbounded ? "inf" : format("{}", atom.range.max));
    }
    for (const Definitions::Entry& entry : definitions_.entries())
      declarations += format("let {} {}\n", entry.name, entry.text);
    return declarations + body;
  }

  std::string attributes(const Op& operation) {
    if (std::holds_alternative<op::Map>(operation)) return "";
    if (const auto* weight = std::get_if<op::Weight>(&operation))
      return " " + stored(weight->tensor);
    return std::visit([this](const auto& listed) { return this->fields(listed); }, operation);
  }

 private:
  std::string statements(const Graph& graph) {
    std::string text;
    for (const Guard& guard : graph.guards())
      text += format("{}require {} {}\n", indent_, field(guard.zero), quote(guard.rule));
    for (const auto& node : graph.nodes()) text += indent_ + statement(*node) + "\n";
    text += indent_ + "return";
    for (const Output& output : graph.outputs()) {
      text += (output.name.empty() ? "" : " " + quote(output.name)) + " " + names_.at(output.value);
    }
    return text + "\n";
  }

  std::string statement(Node& node) {
    std::string text;
    std::string types;
    for (int i = 0; i < length(node.results); ++i) {
      const std::string own = format("%{}", names_.size());
      names_[node.result(i)] = own;
      text += own + " ";
      types += " " + field(node.results[i].type);
    }
    text += format("= {}", name(node.op));
    for (const Value operand : node.operands) text += " " + names_.at(operand);
    text += attributes(node.op);
    const bool has_layout = !node.results.empty() && !node.results[0].type.order.empty();
    const bool is_input = std::holds_alternative<op::Input>(node.op);
    if (!is_input && (has_layout || (options_.types && !node.operands.empty())))
      text += " :" + types;
    if (options_.origins && !node.origins.empty()) text += " from " + field(node.origins);
    if (options_.origins && !node.names.empty()) text += " as " + field(node.names);
    if (options_.origins && node.named_type) text += " narrowing " + field(*node.named_type);
    return text;
  }

  template <class T>
  std::string fields(const T& listed) {
    std::string text;
    for_each_field(listed, [&](const auto& member) { text += " " + this->field(member); });
    return text;
  }

  std::string fields(op::Composite composite) {
    std::string text;
    for (const Attribute& attribute : composite.attributes()) {
      text += std::visit([&](const auto* value) { return this->field(attribute.keyword, *value); },
                         attribute.value);
    }
    if (composite.fp32_reason().empty()) return text;
    return format("{} {}{}", text, op::KeepFp32::kName,
                  fields(op::KeepFp32{composite.fp32_reason()}));
  }

  std::string fields(const op::KeepFp32& kept) {
    return " " + field(options_.reasons ? kept.reason : std::string());
  }

  template <class T>
  std::string field(std::string_view keyword, const T& value) {
    if (keyword.empty()) return " " + field(value);
    if (value == T{}) return "";
    return format(" {}{}", keyword, std::is_same_v<T, bool> ? "" : " " + field(value));
  }

  std::string field(const std::string& text) { return quote(text); }
  std::string field(DataType element) { return std::string(short_name(element)); }
  std::string field(const Window& window) { return fields(window).substr(1); }
  std::string field(const op::Destination& destination) { return fields(destination).substr(1); }
  std::string field(const PluginUse& plugin) { return fields(plugin).substr(1); }
  std::string field(const PluginField& attribute) { return fields(attribute).substr(1); }

  void declare(const Dim& size) {
    collect_variables(size, variables_);
    if (options_.definitions) definitions_.add(size);
  }

  std::string field(Dim size) {
    declare(size);
    return to_string(size);
  }

  std::string field(const Type& type) {
    for (const Dim& size : type.shape) declare(size);
    return to_string(type);
  }

  std::string stored(const Tensor& tensor) const {
    return format("{} #{}", Type{tensor.type(), to_dims(tensor.shape())},
                  options_.store_weight ? options_.store_weight(tensor) : 0);
  }

  std::string field(const Tensor& tensor) {
    if (tensor.count() > kMostInlineElements) return stored(tensor);
    const Type type{tensor.type(), to_dims(tensor.shape())};
    if (!is_float(tensor.type())) return format("{} {}", type, to_integers(tensor));
    const std::vector<double> values = to_reals(tensor);
    if (tensor.type() == DataType::float64) return format("{} {}", type, values);
    return format("{} {}", type, std::vector<float>(values.begin(), values.end()));
  }

  std::string field(const Region& region) {
    indent_ += "  ";
    const std::string body = statements(*region);
    indent_.resize(indent_.size() - 2);
    return "{\n" + body + indent_ + "}";
  }

  template <class T>
  std::string field(const std::vector<T>& items) {
    return "[" + join(transformed(items, [&](const T& item) { return field(item); }), ",") + "]";
  }

  template <class T>
  std::string field(const T& value) {
    return format("{}", value);
  }

  const PrintOptions& options_;
  std::unordered_map<Value, std::string> names_;
  Dims variables_;
  Definitions definitions_;
  std::string indent_;
};

}  // namespace

std::string print(const Graph& graph, const PrintOptions& options) {
  return Printer(options).whole(graph);
}

std::string print(const Op& operation) {
  return std::string(name(operation)) + Printer({.definitions = false}).attributes(operation);
}

}  // namespace taut::ir

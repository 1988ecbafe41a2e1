#include "onnx/import/import.h"

#include "onnx/import/operator_table.h"
#include "onnx/import/scope.h"

namespace taut::onnx {

Import::Import(Scope& scope, const Node& node, Items inputs)
    : scope_(scope),
      graph_(scope.graph()),
      node_(node),
      inputs_(std::move(inputs)),
      opset_(node.opset != 0 ? node.opset : scope.opset()) {}

int Import::ranks() const { return scope_.ranks(); }

bool Import::wants_output(int position) const {
  return position < output_count() && !node_.outputs[position].empty();
}

bool Import::has_input(int position) const {
  return position < length(inputs_) && inputs_[position];
}

const Item& Import::item(int position) const {
  expect_valid(has_input(position), "input {} is missing", position);
  read_inputs_.insert(position);
  return inputs_[position];
}

bool Import::is_from_data(int position) const {
  return has_input(position) && inputs_[position].value &&
         !ir::contents_of(inputs_[position].value);
}

Items Import::items(int first) const {
  return transformed(axis_range(first, input_count()), [&](int i) { return item(i); });
}

Value Import::input(int position) const {
  const Item& found = item(position);
  expect_valid(!found.is_sequence && !found.present, "input {} must be a tensor",
               quote(node_.inputs[position]));
  if (found.narrow) fail(ErrorCode::unsupported, "it does not take {}", *found.narrow);
  return found.value;
}

Value Import::input(int position, int rank) const {
  const Value value = input(position);
  expect_valid(value.rank() == rank, "input {} has shape {}, but must have {} axes",
               quote(node_.inputs[position]), value.shape(), rank);
  return value;
}

Values Import::inputs() const {
  return transformed(axis_range(0, std::max(length(inputs_), 1)), [&](int i) { return input(i); });
}

Dims Import::sizes(int position) const {
  const Value value = input(position);
  expect_valid(!is_float(value.element()), "input {} must hold integers, but is {}",
               quote(node_.inputs[position]), value.element());
  return scope_.read(value);
}

Dim Import::size(int position) const {
  const Dims all = sizes(position);
  expect_valid(all.size() == 1, "input {} must hold one number, but holds {}",
               quote(node_.inputs[position]), all.size());
  return all[0];
}

std::vector<int64_t> Import::integers(int position) const {
  const auto numbers = to_constants(sizes(position));
  if (!numbers)
    fail(ErrorCode::unsupported, "input {} must be constant", quote(node_.inputs[position]));
  return *numbers;
}

std::optional<Dims> Import::list(const std::string& name, int position, int64_t since) {
  if (opset_ >= since) return has_input(position) ? std::optional(sizes(position)) : std::nullopt;
  return has_attribute(name) ? std::optional(to_dims(attribute<Shape>(name))) : std::nullopt;
}

const Subgraph& Import::subgraph(const std::string& name) {
  expect_valid(node_.graphs.contains(name), "attribute {} is missing", quote(name));
  return *node_.graphs.at(name);
}

Items Import::run(const std::string& name, ir::Body* body, const Items& arguments) {
  Items results = scope_.run_nested(subgraph(name), body, arguments);
  (body != nullptr ? body->graph() : graph_).set_origins({scope_.origin_of(node_)});
  return results;
}

Node Import::with_inputs(const Items& inputs) const {
  Node node = node_;
  node.inputs = transformed(axis_range(0, length(inputs)), [&](int position) {
    const auto own = std::ranges::find(inputs_, inputs[position].value, &Item::value);
    return own != inputs_.end() ? node_.inputs[own - inputs_.begin()] : format("#{}", position);
  });
  return node;
}

Items Import::import_as(const std::string& type, Items inputs) {
  const Node node = with_inputs(inputs);
  Import other(scope_, node, std::move(inputs));
  Items results = find_operator(type)->import(other);
  other.expect_all_inputs_read();
  read_.merge(other.read_);
  return results;
}

Value Import::apply(const std::string& type, Items inputs, Attributes attributes) {
  Node node = with_inputs(inputs);
  node.attributes = std::move(attributes);
  Import other(scope_, node, std::move(inputs));
  other.opset_ = kNewestOpset;
  const Value result = find_operator(type)->import(other).at(0).value;
  other.expect_all_read();
  return result;
}

std::string Import::choice(const std::string& name, const std::vector<std::string>& options) {
  std::string chosen = text(name, options[0]);
  expect_valid(contains(options, chosen), "{} is {}, not one of {}", name, quote(chosen),
               join(options, ", "));
  return chosen;
}

int Import::axis(const std::string& name, int64_t fallback) {
  return normalize_axis(integer(name, fallback), item(0).value ? item(0).value.rank() : 0);
}

void Import::expect_all_inputs_read() const {
  for (int position = 0; position < input_count(); ++position) {
    if (has_input(position) && !read_inputs_.contains(position)) {
      fail(ErrorCode::unsupported, "input {} ({}) is not supported", position,
           quote(node_.inputs[position]));
    }
  }
}

void Import::expect_all_read() const {
  expect_all_inputs_read();
  for (const auto& entry : node_.attributes) {
    if (!read_.contains(entry.first)) {
      fail(ErrorCode::unsupported, "attribute {} is not supported", quote(entry.first));
    }
  }
}

int normalize_axis(Dim axis, int rank) {
  if (!axis.is_constant())
    fail(ErrorCode::unsupported, "an axis must be constant, but is {}", axis);
  const int64_t number = axis.offset();
  expect_valid(number >= -rank && number < rank, "axis {} is out of range for rank {}", number,
               rank);
  return static_cast<int>(number < 0 ? number + rank : number);
}

Axes normalize_axes(const Dims& axes, int rank) {
  Axes result;
  for (const Dim& axis : axes) find_or_add(result, normalize_axis(axis, rank));
  expect_valid(result.size() == axes.size(), "axes {} name one axis twice", axes);
  return result;
}

}  // namespace taut::onnx

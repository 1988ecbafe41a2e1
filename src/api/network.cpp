
#include "api/network_state.h"
#include "builder/refit.h"
#include "mindspore/model.h"
#include "onnx/import/import.h"
#include "onnx/proto/outputs.h"
#include "plan/program.h"

namespace taut {
namespace {

using Value = Network::Value;

std::string unused_name(const Network::State& state, const std::string& stem) {
  std::string name = stem;
  while (state.names.contains(name)) name += "_";
  return name;
}

Attributes window_attributes(const WindowOptions& window, std::size_t rank) {
  Attributes attributes;
  if (!window.strides.empty()) attributes["strides"] = window.strides;
  if (!window.dilations.empty()) attributes["dilations"] = window.dilations;
  if (!window.padding.empty()) {
    attributes["pads"] = window.padding.size() == rank
                             ? concatenated(window.padding, window.padding)
                             : window.padding;
  }
  return attributes;
}

}  // namespace

Network NetworkAccess::make(onnx::Model model) {
  expect_supported(model);
  sort_nodes(model);
  Network network;
  std::set<std::string>& names = network.state_->names;
  for (const onnx::Input& input : model.inputs) names.insert(input.name);
  for (const auto& entry : model.constants) names.insert(entry.first);
  for (const onnx::Node& node : model.nodes) names.insert(node.outputs.begin(), node.outputs.end());
  names.erase("");
  network.state_->model = std::move(model);
  return network;
}

Network parse_onnx(const std::string& path) {
  const SharedBytes file = mindspore::read_either_file(path);
  return with_place([&] { return quote(path); },
                    [&] { return NetworkAccess::make(mindspore::read_either(file, path)); });
}

Network parse_onnx(std::span<const std::byte> bytes) {
  return NetworkAccess::make(mindspore::read_either(
      copy_bytes({reinterpret_cast<const char*>(bytes.data()), bytes.size()}), std::nullopt));
}

Network::Network() : state_(std::make_unique<State>()) {}
Network::Network(Network&&) noexcept = default;
Network& Network::operator=(Network&&) noexcept = default;
Network::~Network() = default;

Value Network::add_input(const std::string& name, DataType type, const std::vector<Size>& shape) {
  if (name.empty() || state_->names.contains(name)) {
    fail(ErrorCode::invalid_argument, "an input needs a name of its own, but {} is {}", quote(name),
         name.empty() ? "empty" : "taken");
  }
  const onnx::Input input{name, type, shape};
  state_->preview().add(input);
  state_->model.inputs.push_back(input);
  state_->names.insert(name);
  return {name};
}

Value Network::add_constant(const Tensor& tensor, const std::string& name) {
  if (state_->names.contains(name))
    fail(ErrorCode::invalid_argument, "a constant cannot be named {}, which is taken", quote(name));
  Value value{name};
  if (name.empty())
    value.name = unused_name(*state_, format("constant_{}", state_->model.constants.size()));
  state_->model.constants[value.name] = builder::copy_of(tensor);
  state_->names.insert(value.name);
  return value;
}

std::vector<Value> Network::add_operator(const std::string& type, const std::vector<Value>& inputs,
                                         const Attributes& attributes, int output_count) {
  onnx::Node node{.name = format("{}_{}", type, state_->model.nodes.size()),
                  .type = type,
                  .inputs = transformed(inputs, [](const Value& input) { return input.name; }),
                  .attributes = attributes};
  for (auto& entry : node.attributes) {
    if (auto* tensor = std::get_if<Tensor>(&entry.second)) *tensor = builder::copy_of(*tensor);
  }
  if (output_count < 1) fail(ErrorCode::invalid_argument, "{}: it needs at least one output", node);
  for (int i = 0; i < output_count; ++i)
    node.outputs.push_back(unused_name(*state_, format("{}:{}", node.name, i)));
  state_->preview().add(node);
  state_->names.insert(node.outputs.begin(), node.outputs.end());
  state_->model.nodes.push_back(node);
  return transformed(node.outputs, [](const std::string& name) { return Value{name}; });
}

Value Network::add_convolution(const Value& input, const Value& weights, const Value& bias,
                               const WindowOptions& window, std::int64_t groups) {
  Attributes attributes = window_attributes(window, info(input).shape.size() - 2);
  attributes["group"] = groups;
  return add_operator("Conv", {input, weights, bias}, attributes)[0];
}

Value Network::add_pooling(const Value& input, Pooling kind, const Shape& size,
                           const WindowOptions& window) {
  Attributes attributes = window_attributes(window, size.size());
  attributes["kernel_shape"] = size;
  return add_operator(kind == Pooling::max ? "MaxPool" : "AveragePool", {input}, attributes)[0];
}

Value Network::add_matrix_multiply(const Value& left, const Value& right) {
  return add_operator("MatMul", {left, right})[0];
}

Value Network::add_element_wise(const Value& left, const Value& right, ElementWise operation) {
  static const std::map<ElementWise, std::string> types{
      {ElementWise::add, "Add"},    {ElementWise::subtract, "Sub"}, {ElementWise::multiply, "Mul"},
      {ElementWise::divide, "Div"}, {ElementWise::minimum, "Min"},  {ElementWise::maximum, "Max"},
      {ElementWise::power, "Pow"}};
  return add_operator(types.at(operation), {left, right})[0];
}

Value Network::add_activation(const Value& input, Activation kind) {
  static const std::map<Activation, std::string> types{
      {Activation::relu, "Relu"}, {Activation::sigmoid, "Sigmoid"}, {Activation::tanh, "Tanh"},
      {Activation::gelu, "Gelu"}, {Activation::gelu_tanh, "Gelu"},  {Activation::silu, "Swish"}};
  const Attributes attributes =
      kind == Activation::gelu_tanh ? Attributes{{"approximate", "tanh"}} : Attributes{};
  return add_operator(types.at(kind), {input}, attributes)[0];
}

Value Network::add_softmax(const Value& input, std::int64_t axis) {
  return add_operator("Softmax", {input}, {{"axis", axis}})[0];
}

Value Network::add_layer_normalization(const Value& input, const Value& scale, const Value& bias,
                                       std::int64_t axis, double epsilon) {
  return add_operator("LayerNormalization", {input, scale, bias},
                      {{"axis", axis}, {"epsilon", epsilon}})[0];
}

Value Network::add_reshape(const Value& input, const Shape& shape) {
  return add_operator("Reshape", {input, add_constant(Tensor({length(shape)}, shape))})[0];
}

Value Network::add_transpose(const Value& input, const Shape& order) {
  return add_operator("Transpose", {input}, {{"perm", order}})[0];
}

Value Network::add_concatenation(const std::vector<Value>& inputs, std::int64_t axis) {
  return add_operator("Concat", inputs, {{"axis", axis}})[0];
}

Value Network::add_gather(const Value& data, const Value& indices, std::int64_t axis) {
  return add_operator("Gather", {data, indices}, {{"axis", axis}})[0];
}

void Network::set_ranks(int count) {
  constexpr int kMostRanks = 1 << 16;
  int& ranks = state_->model.ranks;
  if (count < 1 || count > kMostRanks)
    fail(ErrorCode::invalid_argument, "the ranks must be from 1 to {}, not {}", kMostRanks, count);
  if (ranks != 0 && ranks != count)
    fail(ErrorCode::invalid_argument, "the network is already for {} ranks", ranks);
  ranks = count;
}

Value Network::add_collective(const Value& input, Collective kind,
                              const CollectiveOptions& options) {
  static_assert(static_cast<int>(CollectiveReduction::max) == static_cast<int>(ir::Reduction::max));
  to_string(kind);  // throws unless it is an enumerator
  const ir::Exchange exchange{kind};
  Attributes attributes;
  if (exchange.reduces())
    attributes["reduction"] = to_string(static_cast<ir::Reduction>(options.reduction));
  if (exchange.splits() || exchange.joins()) attributes["axis"] = options.axis;
  if (exchange.has_root()) attributes["root"] = int64_t{options.root};
  const std::string type(onnx::collective_operators()[static_cast<int>(kind)].name);
  return add_operator(type, {input}, attributes)[0];
}

void Network::mark_output(const Value& value, const std::string& name) {
  if (!find(value.name))
    fail(ErrorCode::invalid_argument, "the network has no tensor {}", quote(value.name));
  onnx::Model& model = state_->model;
  const bool taken = std::ranges::count(model.outputs, name, &onnx::Output::name) +
                         std::ranges::count(model.inputs, name, &onnx::Input::name) >
                     0;
  if (name.empty() || taken) {
    fail(ErrorCode::invalid_argument, "an output needs a name of its own, but {} is {}",
         quote(name), name.empty() ? "empty" : "taken");
  }
  model.outputs.push_back({name, value.name});
}

void Network::set_outputs(const std::vector<std::string>& names) {
  state_->model.outputs = outputs_named(state_->model, names);
}

void Network::mark_all_outputs() {
  const onnx::Model& model = state_->model;
  set_outputs(concatenated(computed_tensors(model),
                           transformed(model.outputs, [](const auto& own) { return own.name; })));
}

void Network::unmark_output(const std::string& name) {
  const auto is_it = [&](const onnx::Output& output) { return output.name == name; };
  if (std::erase_if(state_->model.outputs, is_it) == 0 && !find(name))
    fail(ErrorCode::invalid_argument, "the network has no tensor {}", quote(name));
}

std::optional<Value> Network::find(const std::string& name) const {
  return state_->names.contains(name) ? std::optional(Value{name}) : std::nullopt;
}

TensorInfo Network::info(const Value& value) const {
  return plan::describe(value.name,
                        state_->preview().as_outputs({value.name, value.name})[0].value.type());
}

std::vector<TensorInfo> Network::inputs() const { return describe_inputs(state_->model.inputs); }

std::vector<TensorInfo> Network::optional_inputs() const {
  return describe_inputs(state_->model.optional_inputs);
}

std::vector<TensorInfo> Network::outputs() const {
  std::vector<TensorInfo> all;
  for (const onnx::Output& output : state_->model.outputs) {
    for (const ir::Output& tensor : state_->preview().as_outputs(output))
      all.push_back(plan::describe(tensor.name, tensor.value.type()));
  }
  return all;
}

}  // namespace taut

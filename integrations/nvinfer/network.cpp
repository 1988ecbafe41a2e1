#include "network.h"

#include "api/network_state.h"
#include "onnx/proto/ports.h"
#include "tensorrt/layers.h"
#include "tensorrt/types.h"

namespace taut::nvinfer {

void NetworkTensor::setDimensions(const nvinfer1::Dims& shape) noexcept {
  network_.reporter_->succeeds(__func__, [&] {
    if (!isNetworkInput()) fail(ErrorCode::invalid_argument, "{} is not an input", quote(name_));
    onnx::Input& input = *std::ranges::find(network_.model_.inputs, value_, &onnx::Input::name);
    const Shape sizes = to_shape(shape);
    input.shape.resize(sizes.size(), int64_t{-1});
    for (int axis = 0; axis < length(sizes); ++axis) {
      const bool keeps_name =
          sizes[axis] < 0 && std::holds_alternative<std::string>(input.shape[axis]);
      if (!keeps_name) input.shape[axis] = sizes[axis];
    }
    input.has_rank = true;
    network_.preview_.reset();
  });
}

nvinfer1::Dims NetworkTensor::getDimensions() const noexcept {
  return network_.reporter_->attempt(__func__, kNoDims,
                                     [&] { return dims_of(network_.info(*this).shape); });
}

nvinfer1::DataType NetworkTensor::getType() const noexcept {
  return network_.reporter_->attempt(__func__, nvinfer1::DataType::kFLOAT, [&] {
    return type_ ? *type_ : tensorrt::to_tensorrt(network_.info(*this).type);
  });
}

bool NetworkTensor::isNetworkInput() const noexcept { return contains(network_.inputs_, this); }
bool NetworkTensor::isNetworkOutput() const noexcept { return contains(network_.outputs_, this); }

std::optional<DataType> NetworkTensor::conversion() const {
  if ((formats_ & 1) == 0)
    fail(ErrorCode::unsupported, "{} must allow the format kLINEAR", quote(name_));
  std::optional<DataType> declared;
  try {
    declared = network_.info(*this).type;
  } catch (const Error&) {
    if (!type_) return std::nullopt;  // the build knows the profiles, and so may get further
  }
  const DataType known = declared.value_or(DataType::float32);
  const DataType type =
      tensorrt::port_type(name_, known, type_.value_or(tensorrt::to_tensorrt(known)));
  return type != declared ? std::optional(type) : std::nullopt;
}

NetworkLayer::NetworkLayer(NetworkDefinition& network, onnx::Node& node) : node_(node) {
  const auto find = [&](const std::string& value) { return network.tensor_for(value); };
  inputs_ = transformed(node.inputs, find);
  outputs_ = transformed(node.outputs, find);
}

nvinfer1::LayerType NetworkLayer::getType() const noexcept { return tensorrt::layer_type(node_); }

void NetworkLayer::note_precision(std::map<std::string, DataType>& precisions) const {
  const auto note = [&](nvinfer1::DataType asked) {
    const DataType type = tensorrt::from_tensorrt(asked);
    if (!is_real(type)) return;
    DataType& known = precisions.emplace(node_.name, type).first->second;
    if (known != type) known = DataType::float32;
  };
  if (precision_) note(*precision_);
  for (const auto& [index, type] : output_types_) {
    using enum nvinfer1::DataType;
    const NetworkTensor* output = item_at(outputs_, index);
    if (contains(std::array{kINT32, kINT64, kBOOL, kUINT8}, type) &&
        (output == nullptr || output->getType() != type)) {
      fail(ErrorCode::unsupported, "output {} of {} cannot become {}; put a Cast in the model",
           index, node_, tensorrt::from_tensorrt(type));
    }
    note(type);
  }
}

NetworkTensor* NetworkDefinition::tensor_for(const std::string& value) {
  return value.empty() ? nullptr : &tensors_.try_emplace(value, *this, value).first->second;
}

TensorInfo NetworkDefinition::info(const NetworkTensor& tensor) {
  if (!preview_) preview_ = NetworkAccess::make(model_);
  for (const TensorInfo& input : preview_->inputs()) {
    if (input.name == tensor.value()) return input;
  }
  return preview_->info({tensor.value()});
}

void NetworkDefinition::markOutput(nvinfer1::ITensor& tensor) noexcept {
  if (tensor.isNetworkInput()) return reporter_->report(__func__, "an input cannot be an output");
  find_or_add(outputs_, static_cast<NetworkTensor*>(&tensor));
}

void NetworkDefinition::take(const Network& parsed) {
  if (!tensors_.empty()) fail(ErrorCode::unsupported, "a network can hold only one parsed model");
  for (const onnx::Input& input : NetworkAccess::model(parsed).inputs) {
    if (input.is_sequence || input.is_optional)
      fail(ErrorCode::unsupported, "input {} is a sequence or an optional", quote(input.name));
  }
  model_ = NetworkAccess::model(parsed);
  for (const onnx::Input& input : model_.inputs) inputs_.push_back(tensor_for(input.name));
  for (const onnx::Output& output : model_.outputs) find_or_add(outputs_, tensor_for(output.value));
  for (onnx::Node& node : model_.nodes) layers_.emplace_back(*this, node);
}

Network NetworkDefinition::edited() const {
  onnx::Model model = model_;
  model.outputs.clear();
  for (const NetworkTensor* output : outputs_) {
    if (std::ranges::count(model.outputs, output->getName(), &onnx::Output::name) > 0)
      fail(ErrorCode::invalid_argument, "two outputs are named {}", quote(output->getName()));
    model.outputs.push_back({output->getName(), output->value()});
    if (const auto type = output->conversion()) retype_output(model, output->getName(), *type);
  }
  for (const NetworkTensor* input : inputs_) {
    if (const auto type = input->conversion()) retype_input(model, input->value(), *type);
    rename_input(model, input->value(), input->getName());
  }
  return NetworkAccess::make(std::move(model));
}

std::map<std::string, DataType> NetworkDefinition::layer_precisions() const {
  std::map<std::string, DataType> precisions;
  for (const NetworkLayer& layer : layers_) layer.note_precision(precisions);
  return precisions;
}

}  // namespace taut::nvinfer

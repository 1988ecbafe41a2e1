#pragma once

#include <NvInfer.h>

#include <deque>

#include "onnx/proto/model.h"
#include "reporter.h"
#include "values.h"

namespace taut::nvinfer {

class NetworkDefinition;

class NetworkTensor final : public nvinfer1::ITensor {
 public:
  NetworkTensor(NetworkDefinition& network, const std::string& value)
      : network_(network), value_(value), name_(value) {}

  void setName(const char* name) noexcept override { name_ = text_of(name); }
  const char* getName() const noexcept override { return name_.c_str(); }
  void setDimensions(const nvinfer1::Dims& shape) noexcept override;
  nvinfer1::Dims getDimensions() const noexcept override;
  void setType(nvinfer1::DataType type) noexcept override { type_ = type; }
  nvinfer1::DataType getType() const noexcept override;
  void setAllowedFormats(nvinfer1::TensorFormats formats) noexcept override { formats_ = formats; }
  nvinfer1::TensorFormats getAllowedFormats() const noexcept override { return formats_; }
  bool isNetworkInput() const noexcept override;
  bool isNetworkOutput() const noexcept override;

  /// Its name in the model.
  const std::string& value() const { return value_; }
  /// The type that it must be converted to or from, if it is an input or an output.
  std::optional<DataType> conversion() const;

 private:
  NetworkDefinition& network_;
  std::string value_, name_;
  std::optional<nvinfer1::DataType> type_;
  nvinfer1::TensorFormats formats_ = 1;
};

class NetworkLayer final : public nvinfer1::ILayer {
 public:
  NetworkLayer(NetworkDefinition& network, onnx::Node& node);

  nvinfer1::LayerType getType() const noexcept override;
  void setName(const char* name) noexcept override { node_.name = text_of(name); }
  const char* getName() const noexcept override { return node_.name.c_str(); }
  int32_t getNbInputs() const noexcept override { return length(inputs_); }
  nvinfer1::ITensor* getInput(int32_t index) const noexcept override {
    return item_at(inputs_, index);
  }
  int32_t getNbOutputs() const noexcept override { return length(outputs_); }
  nvinfer1::ITensor* getOutput(int32_t index) const noexcept override {
    return item_at(outputs_, index);
  }
  void setPrecision(nvinfer1::DataType type) noexcept override { precision_ = type; }
  void setOutputType(int32_t index, nvinfer1::DataType type) noexcept override {
    output_types_[index] = type;
  }
  nvinfer1::DataType getPrecision() const noexcept override {
    return precision_.value_or(nvinfer1::DataType::kFLOAT);
  }
  bool precisionIsSet() const noexcept override { return precision_.has_value(); }
  void resetPrecision() noexcept override { precision_.reset(); }

  /// Adds what it asks for to `Settings::layer_precisions`.
  void note_precision(std::map<std::string, DataType>& precisions) const;

 private:
  onnx::Node& node_;
  std::vector<NetworkTensor*> inputs_, outputs_;
  std::optional<nvinfer1::DataType> precision_;
  std::map<int, nvinfer1::DataType> output_types_;
};

class NetworkDefinition final : public nvinfer1::INetworkDefinition {
 public:
  NetworkDefinition(nvinfer1::NetworkDefinitionCreationFlags flags, SharedReporter reporter)
      : flags_(flags), reporter_(std::move(reporter)) {}

  void setName(const char* name) noexcept override { name_ = text_of(name); }
  const char* getName() const noexcept override { return name_.c_str(); }
  nvinfer1::NetworkDefinitionCreationFlags getFlags() const noexcept override { return flags_; }
  int32_t getNbInputs() const noexcept override { return length(inputs_); }
  nvinfer1::ITensor* getInput(int32_t index) const noexcept override {
    return item_at(inputs_, index);
  }
  int32_t getNbOutputs() const noexcept override { return length(outputs_); }
  nvinfer1::ITensor* getOutput(int32_t index) const noexcept override {
    return item_at(outputs_, index);
  }
  int32_t getNbLayers() const noexcept override { return length(layers_); }
  nvinfer1::ILayer* getLayer(int32_t index) const noexcept override {
    return index >= 0 && index < getNbLayers() ? &layers_[index] : nullptr;
  }
  void markOutput(nvinfer1::ITensor& tensor) noexcept override;
  void unmarkOutput(nvinfer1::ITensor& tensor) noexcept override { std::erase(outputs_, &tensor); }

  void take(const Network& parsed);
  /// With all that the program has changed.
  Network edited() const;
  std::map<std::string, DataType> layer_precisions() const;

 private:
  friend class NetworkTensor;
  friend class NetworkLayer;

  /// Null for an operand that is left out.
  NetworkTensor* tensor_for(const std::string& value);
  TensorInfo info(const NetworkTensor& tensor);

  nvinfer1::NetworkDefinitionCreationFlags flags_;
  SharedReporter reporter_;
  std::string name_ = "Unnamed Network 0";
  onnx::Model model_;
  std::optional<Network> preview_;  ///< Of `model_`, for its shapes.
  std::map<std::string, NetworkTensor> tensors_;
  mutable std::deque<NetworkLayer> layers_;
  std::vector<NetworkTensor*> inputs_, outputs_;
};

}  // namespace taut::nvinfer

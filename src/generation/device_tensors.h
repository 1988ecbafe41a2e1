#pragma once

#include <taut/tensor.h>

#include <map>

namespace taut::generation {

/// Tensors on a device, by name. Each keeps its memory for the next tensor of that name, so that
/// CUDA graphs stay valid from one generation to the next.
class DeviceTensors {
 public:
  explicit DeviceTensors(Device device) : device_(device) {}

  /// No run may be using the tensor that had the name.
  const TensorView& allocate(const std::string& name, DataType type, const Shape& shape);
  const TensorView& upload(const std::string& name, const Tensor& tensor);
  const TensorView& at(const std::string& name) const { return entries_.at(name).view; }

 private:
  struct Entry {
    DeviceBuffer memory;
    TensorView view;
  };

  Device device_;
  std::map<std::string, Entry> entries_;
};

}  // namespace taut::generation

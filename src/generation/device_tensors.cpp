#include "generation/device_tensors.h"

#include "base/tensor.h"

namespace taut::generation {

const TensorView& DeviceTensors::allocate(const std::string& name, DataType type,
                                          const Shape& shape) {
  Entry& entry = entries_[name];
  const int64_t bytes = storage_bytes(type, element_count(shape));
  if (bytes > entry.memory.bytes()) {
    entry.memory = {};
    entry.memory = DeviceBuffer(device_, bytes);
  }
  return entry.view = {entry.memory.data(), type, shape, device_};
}

const TensorView& DeviceTensors::upload(const std::string& name, const Tensor& tensor) {
  const TensorView& view = allocate(name, tensor.type(), tensor.shape());
  entries_[name].memory.upload(tensor.data(), tensor.bytes());
  return view;
}

}  // namespace taut::generation

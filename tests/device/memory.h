// Tensors in device memory, for tests of the fast way.
#pragma once

#include <atomic>

#include "runtime/staging.h"
#include "support/support.h"

namespace taut::tests {

struct OnDevice {
  DeviceBuffer buffer;
  TensorView view;

  OnDevice(Device device, const Tensor& contents)
      : buffer(device, contents.bytes()),
        view{buffer.data(), contents.type(), contents.shape(), device} {
    buffer.upload(contents.data(), contents.bytes());
  }

  Tensor contents() const { return runtime::download(view); }
};

inline Tensor floats(const Shape& shape, unsigned seed) {
  return random_tensor(DataType::float32, shape, seed);
}

/// The steps of a run with these inputs, such as "dot relu".
inline std::vector<std::string> steps_of(Context& context,
                                         const std::map<std::string, TensorView>& inputs) {
  std::vector<std::string> steps;
  context.set_profiler([&](const StepTime& time) { steps.emplace_back(time.operations); });
  context.run(inputs);
  context.set_profiler({});
  return steps;
}

/// Counts what is held of a device's memory.
struct Counter {
  std::shared_ptr<std::atomic<int64_t>> held = std::make_shared<std::atomic<int64_t>>(0);

  Allocator allocator(Device device) const {
    return [device, count = held](int64_t bytes) {
      const DeviceBuffer buffer(device, bytes);
      *count += bytes;
      return std::shared_ptr<void>(buffer.data(),
                                   [buffer, count](void*) { *count -= buffer.bytes(); });
    };
  }
};

}  // namespace taut::tests

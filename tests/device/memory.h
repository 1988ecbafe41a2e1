// Tensors in device memory, for tests of the fast way.
#pragma once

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

}  // namespace taut::tests

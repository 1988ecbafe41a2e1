#pragma once

#include <taut/device.h>

#include <cstdint>
#include <memory>

namespace taut {

namespace runtime {
class Queue;
}

/// A stream of its own, for a program that does not use CUDA itself. Copies of a `DeviceStream`
/// share it, and any thread may use it. On the CPU each call is done when it returns.
class DeviceStream {
 public:
  explicit DeviceStream(Device device);

  operator Stream() const;

  /// In the stream's order, between any two of host and device memory.
  void copy(void* to, const void* from, std::int64_t bytes) const;
  void synchronize() const;

 private:
  std::shared_ptr<runtime::Queue> queue_;
};

}  // namespace taut

#pragma once

#include <taut/device.h>

#include <cstdint>
#include <functional>
#include <memory>

namespace taut {

namespace runtime {
class Queue;
class Worker;
}  // namespace runtime

/// Owns a CUDA stream, for programs that do not call CUDA themselves. Copies of a `DeviceStream`
/// share the stream, and any thread may use it. On the CPU, each call has finished when it returns.
class DeviceStream {
 public:
  explicit DeviceStream(Device device);

  operator Stream() const;

  /// Enqueues a copy on the stream. Each pointer may be to host or device memory.
  void copy(void* to, const void* from, std::int64_t bytes) const;
  void synchronize() const;
  /// Calls `job` on a thread of the stream's, after the earlier jobs, and does not wait. An event
  /// loop makes the two calls above from there, since they may block.
  void submit_job(std::function<void()> job) const;
  /// Holds this stream back until the work that is now on `other` is done. It does not wait. Two
  /// threads must not call it at once.
  void follow(Stream other) const;

 private:
  std::shared_ptr<runtime::Queue> queue_;
  std::shared_ptr<runtime::Worker> worker_;  ///< Last, since its end waits for the jobs.
};

}  // namespace taut

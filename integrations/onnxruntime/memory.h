// GPU memory for ONNX Runtime's tensors.
#pragma once

#include <mutex>

#include "ort.h"

namespace taut::ort {

/// A GPU's memory has the same identity as in ONNX Runtime's own CUDA provider, so I/O binding
/// calls it "cuda".
Ort::MemoryInfo memory_info(Device device);

/// A caching allocator: ONNX Runtime allocates in every run, and the driver's own calls are slow
/// and wait for the whole GPU. A freed block is reused at once, since none of the provider's work
/// outlasts the call that starts it. The GPU is not opened until the first allocation.
class GpuAllocator : public OrtAllocator {
 public:
  explicit GpuAllocator(Device device);

 private:
  void* allocate(std::int64_t bytes);
  void free(void* data);

  Device device_;
  Ort::MemoryInfo info_;
  std::mutex mutex_;
  std::map<void*, DeviceBuffer> lent_;
  std::map<std::pair<std::int64_t, void*>, DeviceBuffer> cached_;  ///< By size and address.
};

}  // namespace taut::ort

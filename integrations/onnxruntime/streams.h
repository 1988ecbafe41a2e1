// ONNX Runtime's streams and copies. A run must wait for the GPU to learn of a bad index or an
// overflow, so all of the provider's work is done when its call returns. What a stream adds is that
// this work starts after whatever the caller has put there.
#pragma once

#include "ort.h"

namespace taut::ort {

/// Waits for the work that is now on the stream. A null handle is CUDA's default stream.
void wait_for(Device device, Stream stream);

/// Throws if ONNX Runtime has made a tensor although its allocation failed.
void expect_memory(const void* data, std::int64_t bytes, Device device);

class SyncStream : public OrtSyncStreamImpl {
 public:
  /// `is_shared` says whether ONNX Runtime may let others put work on it. If neither they nor the
  /// caller can, there is nothing to wait for: the handle is null, and each run takes the stream of
  /// its own context.
  SyncStream(Device device, std::optional<Stream> callers, bool is_shared);

  /// Waits for the work of those others.
  void flush() const;

 private:
  Device device_;
  bool is_shared_;
  std::optional<DeviceStream> own_;
  Stream stream_;
};

/// Copies between the host and NVIDIA's GPUs, and among those.
struct DataTransfer : OrtDataTransferImpl {
  DataTransfer();
};

}  // namespace taut::ort

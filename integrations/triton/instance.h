#pragma once

#include "request.h"

namespace taut::triton {

/// One context of a model. The server never calls it from two threads at once.
class Instance {
 public:
  Instance(InstanceHandle* handle, Model& model);

  /// Answers and releases every request. If it throws, it has touched none of them.
  void execute(std::span<RequestHandle* const> handles);

 private:
  /// Requests that run as one.
  using Batch = std::span<Request* const>;

  void serve(Batch batch);
  void bind_inputs(Batch batch);
  std::map<std::string, TensorView> outputs_of(Batch batch);
  void copy_outputs(Request& request, const std::map<std::string, TensorView>& outputs,
                    std::optional<int64_t> first_row);
  /// Grows the memory if it has to, and then loses its contents.
  void* reserve(DeviceBuffer& memory, int64_t bytes) const;
  /// The stream that copies between this instance's device and memory on `other`.
  const DeviceStream& stream_for(Device other);
  void synchronize() const;

  InstanceHandle* handle_;
  const Model& model_;
  Device device_;
  DeviceStream stream_;
  std::map<int, DeviceStream> gpu_streams_;  ///< Of a CPU instance that is given GPU memory.
  std::map<std::string, DeviceBuffer> input_memory_, output_memory_;
  Context context_;  ///< Last, so that it ends before the stream and the memory that it uses.
};

}  // namespace taut::triton

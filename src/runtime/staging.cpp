#include "runtime/staging.h"

#include "base/tensor.h"
#include "runtime/ports.h"

namespace taut::runtime {

void* Staging::reserve(int port, int64_t bytes) {
  auto& [size, memory] = buffers_[port];
  if (bytes <= size) return memory.get();
  const int64_t larger = std::max(bytes, size + size / 2);
  memory = allocator_(larger);
  size = larger;
  ++allocations_;
  return memory.get();
}

TensorView Staging::stage(int port, const TensorView& view) {
  const int64_t bytes = storage_bytes(view.type, element_count(view.shape));
  if (bytes == 0) return {nullptr, view.type, view.shape, device_};
  const bool dense = is_dense(view);
  const auto is_at_hand = [&] {
    return view.device == device_ ||
           (view.device.kind == DeviceKind::cpu && backend_for(device_).shares(view.data));
  };
  if (view.data == nullptr || (dense && is_aligned(view.data, kCallerAlignment) && is_at_hand()))
    return {view.data, view.type, view.shape, device_};
  const Tensor gathered = dense ? Tensor() : download(view);
  void* copy = reserve(port, bytes);
  backend_for(device_.kind == DeviceKind::cpu && dense ? view.device : device_)
      .copy(copy, dense ? view.data : gathered.data(), bytes);
  return {copy, view.type, view.shape, device_};
}

TensorView Staging::stage_in(int port, const TensorView& view, const Shape& storage) {
  const Tensor contents = download(view);
  Tensor padded = contents;
  if (storage != view.shape) {
    padded = Tensor(view.type, storage);
    copy_strided(contents.data(), row_major_strides(view.shape), padded.data(),
                 row_major_strides(storage), view.shape, element_bytes(view.type));
  }
  void* copy = reserve(port, padded.bytes());
  backend_for(device_).copy(copy, padded.data(), padded.bytes());
  return {copy, view.type, storage, device_};
}

Tensor download(const TensorView& view) {
  if (is_dense(view)) {
    Tensor copy = uninitialized_tensor(view.type, view.shape);
    backend_for(view.device).copy(copy.data(), view.data, copy.bytes());
    return copy;
  }
  if (view.device.kind == DeviceKind::cpu)
    return gather_strided(view.data, view.type, view.shape, view.strides);
  int64_t span = 1;
  for (int axis = 0; axis < length(view.shape); ++axis) {
    if (view.strides[axis] < 0)
      fail(ErrorCode::invalid_argument, "a tensor on a GPU cannot have strides {}", view.strides);
    span += (view.shape[axis] - 1) * view.strides[axis];
  }
  const Tensor block = download({view.data, view.type, {span}, view.device});
  return gather_strided(block.data(), view.type, view.shape, view.strides);
}

}  // namespace taut::runtime

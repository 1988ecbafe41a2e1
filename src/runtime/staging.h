#pragma once

#include <map>

#include "runtime/backend.h"

namespace taut::runtime {

/// Device memory for the inputs and outputs that a caller has elsewhere, by port.
class Staging {
 public:
  Staging(Device device, Allocator allocator) : device_(device), allocator_(std::move(allocator)) {}

  void* reserve(int port, int64_t bytes);
  /// Whether `reserve` would keep the port's memory where it is.
  bool has_room(int port, int64_t bytes) { return bytes <= buffers_[port].first; }
  Memory memory_of(int port) { return buffers_[port].second; }
  /// The view itself if it can be bound, and otherwise a copy.
  TensorView stage(int port, const TensorView& view);
  /// Always a copy, at the start of a larger shape.
  TensorView stage_in(int port, const TensorView& view, const Shape& storage);
  void free() { buffers_.clear(); }
  int64_t allocations() const { return allocations_; }

 private:
  Device device_;
  Allocator allocator_;
  std::map<int, std::pair<int64_t, Memory>> buffers_;
  int64_t allocations_ = 0;
};

/// A dense copy on the host.
Tensor download(const TensorView& view);

}  // namespace taut::runtime

#pragma once

#include "runtime/backend.h"

namespace taut::runtime {

/// The memory that a context's schedules share: its own, or the caller's. The queue must outlive
/// it.
class Activations {
 public:
  Activations(Allocator allocator, Queue& queue)
      : allocator_(std::move(allocator)), queue_(queue) {}

  /// Of its own memory.
  int64_t bytes() const { return own_bytes_; }

  /// How often its memory has been replaced.
  int64_t allocations() const { return allocations_; }

  /// The caller's memory, if it has any.
  std::span<std::byte> borrowed() const {
    return {static_cast<std::byte*>(borrowed_),
            static_cast<std::size_t>(borrowed_ != nullptr ? borrowed_bytes_ : 0)};
  }

  /// At least that much. It may wait for the queue.
  void* reserve(int64_t bytes);
  /// Holds just that much.
  void fit(int64_t bytes);
  /// Null for its own again. Unless `may_be_new`, the same range counts as the same allocation.
  void borrow(void* memory, int64_t bytes, bool may_be_new);
  /// Keeps the present memory to the end, for a graph of the caller's that points into it.
  void pin();

 private:
  Allocator allocator_;
  Queue& queue_;
  Memory own_;
  int64_t own_bytes_ = 0;
  void* borrowed_ = nullptr;
  int64_t borrowed_bytes_ = 0;
  int64_t allocations_ = 0;
  std::vector<Memory> pinned_;
};

}  // namespace taut::runtime

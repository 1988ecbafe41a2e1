#pragma once

#include <bit>
#include <map>
#include <span>

#include "runtime/backend.h"

namespace taut::runtime {

/// Device memory that is lent again as soon as it comes back, which is safe among the work of one
/// stream. The pool must outlive its loans.
class MemoryPool {
 public:
  explicit MemoryPool(Allocator allocator) : allocator_(std::move(allocator)) {}

  Memory borrow(int64_t bytes) {
    // Four sizes to each doubling, so that a growing tensor seldom needs a new one.
    const auto step = static_cast<int64_t>(std::bit_floor<std::uint64_t>(bytes) / 4);
    const int64_t size = round_up(std::max<int64_t>(bytes, 1), std::max(step, kBufferAlignment));
    const bool is_idle = idle_.contains(size);
    Memory memory = is_idle ? std::move(idle_.extract(size).mapped()) : allocate(size);
    return {memory.get(), [this, size, memory](void* /*address*/) { idle_.emplace(size, memory); }};
  }

  /// The device must have done with it.
  void free_idle() {
    for (const auto& entry : idle_) bytes_ -= entry.first;
    idle_.clear();
  }

  /// Starts afresh in the caller's memory, or with null in its own. Nothing may be on loan.
  void move_to(std::span<std::byte> callers) {
    free_idle();
    callers_ = callers;
  }
  bool is_in_callers_memory() const { return callers_.data() != nullptr; }

  /// Of its own memory.
  int64_t bytes() const { return is_in_callers_memory() ? 0 : bytes_; }

 private:
  Memory allocate(int64_t size) {
    if (is_in_callers_memory() && bytes_ + size > std::ssize(callers_)) {
      fail(ErrorCode::invalid_argument,
           "this run needs at least {} bytes of memory, but set_memory was given {}", bytes_ + size,
           callers_.size());
    }
    Memory memory = is_in_callers_memory() ? Memory(Memory(), &callers_[bytes_]) : allocator_(size);
    bytes_ += size;
    return memory;
  }

  Allocator allocator_;
  std::span<std::byte> callers_;
  std::multimap<int64_t, Memory> idle_;
  int64_t bytes_ = 0;
};

}  // namespace taut::runtime

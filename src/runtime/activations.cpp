#include "runtime/activations.h"

namespace taut::runtime {

void* Activations::reserve(int64_t bytes) {
  if (borrowed_ != nullptr) {
    if (bytes <= borrowed_bytes_) return borrowed_;
    fail(ErrorCode::invalid_argument,
         "these shapes need {} bytes of memory, but set_memory was given {}", bytes,
         borrowed_bytes_);
  }
  if (bytes <= own_bytes_) return own_.get();
  const int64_t generous = std::max(bytes, own_bytes_ + own_bytes_ / 2);  // so that growth is rare
  try {
    fit(generous);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory || generous == bytes) throw;
    fit(bytes);
  }
  return own_.get();
}

void Activations::fit(int64_t bytes) {
  if (bytes == own_bytes_ || borrowed_ != nullptr) return;
  if (own_bytes_ > 0) queue_.wait();
  own_.reset();
  own_bytes_ = 0;
  own_ = allocator_(bytes);
  own_bytes_ = bytes;
  ++allocations_;
}

void Activations::borrow(void* memory, int64_t bytes, bool may_be_new) {
  if (memory != nullptr) fit(0);
  if (may_be_new || memory != borrowed_ || bytes != borrowed_bytes_) ++allocations_;
  borrowed_ = memory;
  borrowed_bytes_ = bytes;
}

void Activations::pin() {
  if (own_) find_or_add(pinned_, own_);
}

}  // namespace taut::runtime

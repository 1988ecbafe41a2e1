// The tensors that pass between the stages of a run.
#pragma once

#include "runtime/memory_pool.h"

namespace taut::runtime {

/// A dense tensor in device memory.
struct Held {
  Memory memory;
  Shape shape;
  /// Set if the memory can be appended to. All the tensors that are prefixes of it share this.
  struct Room {
    int64_t capacity, used;  ///< In bytes.
  };
  std::shared_ptr<Room> room = {};
};

/// The bytes of the parts, as a tensor of that shape. Only the later ones are copied if the first
/// has room, which grows geometrically. The first part stays as it is for whatever else holds it.
Held append(std::span<const Held> parts, DataType type, Shape shape, MemoryPool& pool, Queue& queue,
            Stream stream);

}  // namespace taut::runtime

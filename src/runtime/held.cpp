#include "runtime/held.h"

#include "base/tensor.h"

namespace taut::runtime {

Held append(std::span<const Held> parts, DataType type, Shape shape, MemoryPool& pool, Queue& queue,
            Stream stream) {
  const auto bytes_of = [&](const Held& x) { return storage_bytes(type, element_count(x.shape)); };
  Held whole{parts[0].memory, std::move(shape), parts[0].room};
  // Then only bytes past the end of every prefix are written.
  const bool is_in_place = whole.room && whole.room->used == bytes_of(parts[0]) &&
                           whole.room->capacity >= bytes_of(whole);
  if (!is_in_place) {
    whole.room = std::make_shared<Held::Room>(Held::Room{bytes_of(whole) + bytes_of(parts[0]), 0});
    whole.memory = pool.borrow(whole.room->capacity);
  }
  for (const Held& part : parts.subspan(is_in_place ? 1 : 0)) {
    queue.copy(offset_by(whole.memory.get(), whole.room->used), part.memory.get(), bytes_of(part),
               stream, false);
    whole.room->used += bytes_of(part);
  }
  return whole;
}

}  // namespace taut::runtime

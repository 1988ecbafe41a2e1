#pragma once

#include "runtime/memory_pool.h"
#include "runtime/schedule.h"

namespace taut::runtime {

/// A tensor in device memory.
struct Held {
  Memory memory;
  Shape shape;
  /// Set if the memory can be appended to. All the tensors that are prefixes of it share this.
  struct Room {
    int64_t capacity, used;  ///< In bytes.
  };
  std::shared_ptr<Room> room = {};
};

/// Carries out a script whose sizes are not fixed, with a schedule for each segment that it comes
/// to. It waits for the device wherever the host needs a value.
class ScriptRunner {
 public:
  ScriptRunner(const Executable& executable, Queue& queue, Allocator allocator, void* draws);

  /// The outputs, which are ready in the stream's order. One may be an input's own memory.
  std::vector<Held> run(const std::vector<Held>& inputs, int profile, Stream stream,
                        const RunOptions& options);
  /// Makes the next run take its memory from the caller's, or with null from the allocator. No
  /// result may be held, and the device must have done with them all.
  void use_memory(std::span<std::byte> callers);
  /// A new tensor of the source's shape, which `copy` fills.
  Held dense_copy(const Held& source, const Copy& copy, Stream stream);
  void copy_rows(void* to, void* from, const Copy& copy, Stream stream);
  /// The values of the symbols, as far as the run has come.
  const Bindings& sizes() const { return sizes_; }
  int64_t memory_bytes() const { return pool_.bytes(); }
  /// Of all that no result holds. The device must have done with it.
  void free_memory();
  void forget_schedules();

 private:
  /// A loop's stacked result as it grows.
  struct Stack {
    Memory memory;
    int64_t capacity = 0, count = 0;
    Shape layer = {};
  };

  std::vector<Held> run_block(int number, std::vector<Held> inputs);
  std::vector<Held> carry_out(const plan::Command& command, std::vector<Held> operands);
  std::vector<Held> run_segment(const plan::Command& command, const std::vector<Held>& operands);
  std::vector<Held> run_loop(const plan::Command& command, std::vector<Held> operands);
  Held append(const plan::Command& command, const std::vector<Held>& parts);
  void push(Stack& stack, const Held& layer, DataType type, int64_t expected_count);
  void store(const std::vector<int>& registers, std::vector<Held> tensors);
  void release(const std::vector<int>& registers);
  Shape shape_of(int target) const;
  Held allocate(int target);
  Schedule& schedule_for(int segment);

  const Executable& executable_;
  const plan::Script& script_;
  Queue& queue_;
  MemoryPool pool_;
  /// By segment, profile, and the values of the segment's symbols.
  std::map<std::tuple<int, int, Shape>, Schedule> schedules_;
  std::size_t scheduled_calls_ = 0;  ///< In all of those.
  Memory arena_;
  int64_t arena_bytes_ = 0;
  void* draws_;  ///< The counter of random draws, on the device.

  // Of the run in progress.
  int profile_ = 0;
  Stream stream_;
  RunOptions options_;
  Bindings sizes_;
  std::vector<Held> registers_;
};

}  // namespace taut::runtime

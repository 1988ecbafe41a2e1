#pragma once

#include "runtime/memory_pool.h"
#include "runtime/schedule.h"

namespace taut::runtime {

/// A tensor in device memory.
struct Held {
  Memory memory;
  Shape shape;
};

/// Carries out a plan's script. It waits for the device wherever the host needs a value.
class ScriptRunner {
 public:
  ScriptRunner(const Executable& executable, Queue& queue, bool may_record);

  /// The outputs, which are ready in the stream's order. One may be an input's own memory.
  std::vector<Held> run(const std::vector<Held>& inputs, Stream stream);
  int64_t memory_bytes() const { return pool_.bytes(); }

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
  void push(Stack& stack, const Held& layer, DataType type, int64_t expected_count);
  void store(const std::vector<int>& registers, std::vector<Held> tensors);
  Held allocate(int target);
  Schedule& schedule_for(int segment);

  const Executable& executable_;
  const plan::Script& script_;
  Queue& queue_;
  bool may_record_;
  MemoryPool pool_;
  std::map<std::pair<int, Shape>, Schedule> schedules_;  ///< By segment, and its symbols' values.
  Memory arena_;
  int64_t arena_bytes_ = 0;
  int64_t draws_ = 0;

  // Of the run in progress.
  Stream stream_;
  Bindings sizes_;
  std::vector<Held> registers_;
};

}  // namespace taut::runtime

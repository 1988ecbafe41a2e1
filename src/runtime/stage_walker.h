#pragma once

#include "runtime/held.h"
#include "runtime/stages.h"

namespace taut::runtime {

/// Takes a run from stage to stage, where its sizes are not all fixed beforehand. All kernels, and
/// all branches and loops of fixed sizes, are in the stages' schedules. This only reads the sizes
/// that they find, and enters the branches and loops whose sizes are open.
class StageWalker {
 public:
  /// `draws` is the counter of random draws, on the device.
  StageWalker(const Executable& executable, Queue& queue, Allocator allocator, void* draws);

  /// The outputs, which are ready in the stream's order. One may be an input's own memory.
  /// `sizes` has at least the states' spare room.
  std::vector<Held> run(std::vector<Held> inputs, Bindings sizes, int profile, Stream stream,
                        const RunOptions& options);
  /// The values of the symbols, as far as the run has come.
  const Bindings& sizes() const { return sizes_; }

  MemoryPool& pool() { return pool_; }
  int64_t memory_bytes() const { return pool_.bytes(); }
  /// Makes the next run take its memory from the caller's, or with null from the allocator. No
  /// result may be held, and the device must have done with them all.
  void use_memory(std::span<std::byte> callers);
  /// Of all that no result holds. The device must have done with it.
  void free_memory();
  void forget_schedules() { stages_.forget(); }

 private:
  std::vector<Held> walk(const plan::Block& block, std::vector<Held> inputs);
  /// The same, for a branch or a trip, whose own sizes end with it.
  std::vector<Held> walk_body(int block, std::vector<Held> inputs);
  std::vector<Held> walk_loop(const plan::Command& loop, std::vector<Held> operands);
  void run_stage(PlannedStage& planned);
  /// For a command that no stage can hold.
  void enter(const plan::Command& command);
  void store(const std::vector<int>& registers, std::vector<Held> tensors);
  void release(const std::vector<int>& registers);

  const plan::Script& script_;
  Queue& queue_;
  MemoryPool pool_;
  Stages stages_;
  Memory arena_;
  int64_t arena_bytes_ = 0;
  int64_t arenas_ = 0;  ///< How many it has had.
  void* draws_;

  // Of the run in progress.
  int profile_ = 0;
  Stream stream_;
  RunOptions options_;
  Bindings sizes_;
  std::vector<Held> registers_;
};

}  // namespace taut::runtime

#pragma once

#include <map>

#include "runtime/backend.h"
#include "runtime/weight_budget.h"

namespace taut::runtime {

/// By routine, variant and step.
using LoadedKernels = std::vector<std::vector<std::vector<std::unique_ptr<Kernel>>>>;

/// Whether the task reads only some rows of its weights, which can then stay in host memory.
bool looks_up_rows(const plan::Task& task);

/// A program's weights, in the forms that its kernels read.
class LoadedWeights {
 public:
  struct Weight {
    Memory memory;
    int64_t bytes = 0;           ///< Rounded up to the alignment of buffers.
    bool is_streamed = false;    ///< If so, it is in pinned host memory.
    const void* pool = nullptr;  ///< The allocation that it is part of.
  };

  /// Both must outlive it.
  LoadedWeights(const plan::Program& program, const LoadedKernels& kernels)
      : program_(program), kernels_(kernels) {}

  void load(const std::vector<Tensor>& contents, Device device, const Allocator& allocator,
            const WeightBudget& budget);
  /// Shares those of the first `portable` contents that `original` has in the same layout. If that
  /// streams, so do all the others.
  void load_beside(const LoadedWeights& original, int portable, const std::vector<Tensor>& contents,
                   Device device, const Allocator& allocator);

  /// Null if the task's operand is no weight.
  const Weight* find(const plan::Task& task, int variant, int operand) const;
  bool is_streaming() const { return memory_.resident < memory_.total; }
  const StagingSlots& slots() const { return slots_; }
  const WeightMemory& memory() const { return memory_; }

 private:
  /// A buffer, and the kernel that packed it or null.
  using Form = std::pair<int, const Kernel*>;

  Form form_of(const plan::Task& task, int variant, int operand) const;
  /// Lists the weights, and returns those of each variant that needs its own on the device.
  std::vector<std::vector<int>> list_weights();
  /// Loads those that have no memory yet.
  void fill(const std::vector<Tensor>& contents, Device device, const Allocator& allocator);

  const plan::Program& program_;
  const LoadedKernels& kernels_;
  std::map<Form, int> numbers_;
  // In the order of their first use, so that those of neighbouring steps are copied together.
  std::vector<Form> forms_;
  std::vector<Weight> weights_;
  StagingSlots slots_;
  WeightMemory memory_;
};

}  // namespace taut::runtime

// Running one fusion's candidates by themselves.
#pragma once

#include "builder/target.h"

namespace taut::builder {

/// Made-up contents for a buffer. Floats are random, since zeros run faster than real data and hide
/// mistakes. Integers are 0, which is a valid index into anything.
Tensor trial_pattern(DataType type, int seed, float largest = 1);
/// The pattern for one operand. A recurrent layer gets small weights: with large ones it is
/// chaotic, and two correct kernels would soon disagree.
Tensor trial_operand(const ir::op::Fusion& fusion, int position);
/// The scalar that fills a result before a run, and stays wherever the fusion stores nothing.
Tensor trial_poison(DataType type);
/// Fills device memory with copies of `pattern`.
void repeat_pattern(const runtime::Backend& backend, void* start, int64_t bytes,
                    const Tensor& pattern);

/// A problem's operands and results in device memory.
class Trial {
 public:
  /// A variant that is ready to run on the trial's buffers.
  class LoadedVariant {
   public:
    /// `repetitions` runs, each on its own copy of the weights.
    std::vector<runtime::Call> calls(int repetitions) const;
    /// Makes its calls go the other way. False if none of them can.
    bool reverse();

   private:
    friend class Trial;
    std::vector<std::unique_ptr<runtime::Kernel>> kernels_;
    std::vector<std::unique_ptr<runtime::Launch>> launches_;
    std::vector<runtime::Memory> memory_;
    std::vector<std::vector<runtime::Call>> runs_;  ///< One for each copy of the weights.
  };

  /// `operands` has each operand's contents in its layout. Without them, they are made up.
  Trial(const runtime::Backend& backend, const Problem& problem, int weight_copies,
        const std::vector<Tensor>& operands = {});

  LoadedVariant load(const plan::Variant& variant);
  /// The `link_variants` of the trial's problem, one after another.
  LoadedVariant load_links(const Problem& chain);

  /// Fills the results with NaN, runs the variant, and returns the results as they lie in memory:
  /// all of each, or pieces from all over it that add up to about `most_elements`.
  std::vector<Tensor> results_of(const LoadedVariant& loaded, runtime::Queue& queue,
                                 int64_t most_elements = kUnbounded);

 private:
  struct Buffer {
    DataType type;
    int64_t count;
    int copies;
    runtime::Memory memory;

    int64_t bytes() const { return storage_bytes(type, count); }
    void* copy(int number) const {
      return runtime::offset_by(memory.get(),
                                number % copies * round_up(bytes(), runtime::kBufferAlignment));
    }
  };

  Buffer make_buffer(const ir::Type& type, int copies) const;
  void add_steps(const plan::Variant& variant, const std::vector<Buffer>& buffers,
                 LoadedVariant& loaded);
  void fill(const Buffer& buffer, const Tensor& pattern) const;
  /// The same weights in the form that the kernel wants.
  Buffer packed_by(const runtime::Kernel& kernel, Buffer buffer) const;
  /// Shared by the variants, since they run one at a time.
  runtime::Memory temporary(int number, int64_t bytes);

  const runtime::Backend& backend_;
  Bindings sizes_;
  int weight_copies_;
  int operand_count_;
  std::vector<Buffer> buffers_;
  std::vector<std::pair<int64_t, runtime::Memory>> temporaries_;
};

}  // namespace taut::builder

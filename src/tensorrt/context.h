#pragma once

#include "tensorrt/engine.h"

namespace taut::tensorrt {

/// The calls of TensorRT's output allocator, for one output.
struct OutputCallbacks {
  std::function<void*(void* current, int64_t bytes, Stream stream)> reallocate;
  std::function<void(const Shape&)> notify_shape;
};

/// A context as TensorRT has it: shapes and addresses are set apart, in any order, and an output
/// has only an address. Tensors are numbered as in `LoadedPlan`.
class AddressedContext {
 public:
  using Profiler = std::function<void(const std::string& layer, double milliseconds)>;

  explicit AddressedContext(std::shared_ptr<LoadedPlan> plan);
  AddressedContext(const AddressedContext&) = delete;
  AddressedContext& operator=(const AddressedContext&) = delete;
  ~AddressedContext();

  const LoadedPlan& plan() const { return *plan_; }

  int profile() const { return profile_; }
  /// Another profile unsets the dynamic shapes.
  void set_profile(int profile);

  void set_input_shape(int input, const Shape& shape);
  /// The inputs whose shapes are not set.
  std::vector<std::string> missing_shapes() const;
  /// The same, but throws if there are none and the shapes do not go together.
  std::vector<std::string> infer_shapes();
  /// A size is -1 until the inputs' shapes are set, and always if it follows from their values.
  Shape shape(int number);
  /// With the inputs' shapes as they are set. Throws if there is no bound.
  int64_t max_output_bytes(int output);

  void* address(int number) const { return views_[number].data; }
  void set_address(int number, void* address);
  void set_output_callbacks(int output, std::optional<OutputCallbacks> callbacks);

  /// 0 if only a run can tell.
  int64_t needed_memory_bytes();
  /// Runs use this memory if it will do, and otherwise the context's own.
  void set_memory(void* memory, int64_t bytes);
  void set_profiler(Profiler profiler);

  /// A run that could meet a bad index or an overflow is waited for, unless it is being captured:
  /// TensorRT's programs make no later call that could report it, or repeat the run.
  void enqueue(Stream stream);
  /// With false, `enqueue` never waits, and throws for an earlier run's fault.
  void set_waits_for_faults(bool waits) { waits_for_faults_ = waits; }
  /// Sets all addresses, runs on the default stream and waits.
  void execute(std::span<void* const> addresses);

 private:
  /// The context for the engine's present weights, with the inputs bound.
  Context& bound();
  Context& ready_to_run(Stream stream);
  void* place_output(int output, const Shape& shape, int64_t bytes);
  void expect_output(int number) const;

  std::shared_ptr<LoadedPlan> plan_;
  int profile_ = 0;
  std::vector<TensorView> views_;
  std::vector<std::optional<OutputCallbacks>> callbacks_;
  std::span<std::byte> memory_;
  Profiler profiler_;
  bool waits_for_faults_ = true;
  bool is_captured_ = false;
  Stream stream_;  ///< Of the run in progress.

  std::shared_ptr<const Engine> engine_;  ///< That `context_` is of.
  std::optional<Context> context_;
  bool has_new_inputs_ = true, has_new_settings_ = true;
};

}  // namespace taut::tensorrt

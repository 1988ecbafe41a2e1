#pragma once

#include <taut/device.h>
#include <taut/plan.h>
#include <taut/tensor.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace taut {

namespace runtime {
class Executable;
class Execution;
}  // namespace runtime

struct ContextOptions {
  /// The threads that a run on the CPU uses. 0: one for each core.
  int threads = 0;
  /// Whether shapes that recur are replayed as CUDA graphs.
  bool cuda_graphs = true;
};

/// The activations and bindings of one inference at a time. It keeps its engine's weights alive.
class Context {
 public:
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// The easy way: takes every input, from host or device memory, waits for the run, and returns
  /// the outputs on the host. It forgets what `bind` was given.
  std::map<std::string, Tensor> run(const std::map<std::string, TensorView>& inputs);

  /// The fast way: names the memory of an input or output, which must be on the engine's device,
  /// dense, and aligned to 16 bytes. It stays bound until it is replaced.
  void bind(const std::string& name, const TensorView& view);
  /// The shape of an output, given the inputs that are bound. A size that follows from their values
  /// is -1. Such an output need not be bound.
  Shape output_shape(const std::string& name);
  /// Where the last run put an output: in the memory that is bound to it, or else in memory that
  /// lasts until the next run, and may be an input's.
  TensorView output(const std::string& name);
  /// Starts a run on the stream, which may be one that the caller is capturing. On the CPU the
  /// run is over when this returns. A plan with branches, loops or sizes that follow from data
  /// waits for the device along the way, and cannot be captured.
  void enqueue(Stream stream);
  /// The same, on the context's own stream.
  void enqueue() { enqueue(stream()); }
  /// Waits for the last run. Throws if a run since the last call met an index out of range.
  void synchronize();

  Stream stream() const;
  /// The activation and workspace memory that the context holds now.
  std::int64_t memory_bytes() const;

 private:
  friend class Engine;
  explicit Context(std::unique_ptr<runtime::Execution> execution);

  std::unique_ptr<runtime::Execution> execution_;
};

/// A plan's weights and kernels, loaded on a device. It never changes, so threads may share it.
class Engine {
 public:
  /// Throws `incompatible_plan` if the plan has no code for the device.
  explicit Engine(const Plan& plan, Device device = Device::best());

  Context create_context(const ContextOptions& options = {}) const;

  Device device() const;
  std::vector<TensorInfo> inputs() const;
  std::vector<TensorInfo> outputs() const;

 private:
  std::shared_ptr<const runtime::Executable> executable_;
};

}  // namespace taut

#pragma once

#include <taut/communicator.h>
#include <taut/device.h>
#include <taut/tensor.h>

#include <cstdint>
#include <exception>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace taut {

namespace runtime {
class Execution;
}

/// Returns device memory, aligned to 16 bytes, for an output that is not bound. Each run calls it
/// as soon as the output's shape is known, except that `Context::run` never does. The caller keeps
/// ownership of the memory.
using OutputAllocator =
    std::function<void*(const std::string& name, const Shape& shape, std::int64_t bytes)>;

struct ContextOptions {
  /// The number of threads that a run on the CPU uses. 0 means one for each core.
  int threads = 0;
  /// Whether runs with recurring input shapes are replayed as CUDA graphs.
  bool cuda_graphs = true;
  /// Allocates all of the context's memory. If it is empty, the engine's allocator is used.
  Allocator allocator = {};
  OutputAllocator output_allocator = {};
  /// Whether GPU runs and their steps are marked with NVTX ranges, for Nsight.
  bool nvtx = false;
};

/// The time of one step, as a profiler receives it. The strings live as long as the engine.
struct StepTime {
  int step = 0;                        ///< The step's number in `taut inspect`.
  std::string_view operations;         ///< Such as "conv add relu".
  std::span<const std::string> nodes;  ///< The names of the network's nodes that it computes.
  std::string_view kernel;
  double milliseconds = 0;
};

using Profiler = std::function<void(const StepTime&)>;

/// Receives a copy of an intermediate tensor, in the type that the network declares for it.
using Watcher = std::function<void(const std::string& name, const Tensor& value)>;

/// Called when a run has finished, with the run's exception, or with null if it succeeded.
using Completion = std::function<void(std::exception_ptr)>;

/// The bindings and activation memory of one inference at a time. One thread may use it at a time.
/// It keeps its engine's weights alive.
class Context {
 public:
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// Runs on the given inputs, which may be in host or device memory, waits, and returns the
  /// outputs on the host. It never changes an input, and it clears all bindings. It recovers from a
  /// float16 overflow as `execute` does.
  std::map<std::string, Tensor> run(const std::map<std::string, TensorView>& inputs);

  /// Sets the memory and shape of an input or output, for `enqueue`, `execute` and `submit`. The
  /// memory must be on the engine's device, dense, and aligned to 16 bytes. The binding lasts until
  /// it is replaced.
  void bind(const std::string& name, const TensorView& view);
  /// Binds the input of a state that grows. `storage` is the whole buffer: along the growing axis,
  /// its size is the state's capacity. The first `length` positions along that axis hold the input.
  /// On a GPU, any state's memory must be aligned to 256 bytes. Never bind a state's output.
  void bind_state(const std::string& name, const TensorView& storage, std::int64_t length);
  /// Clears all bindings.
  void unbind();
  /// Returns the shape that an output has with the bound inputs. A dimension that depends on the
  /// inputs' values is -1. Such an output may be left unbound.
  Shape output_shape(const std::string& name);
  /// Returns an output of the last run. It is in the memory that is bound to it, or that the output
  /// allocator returned. A state's output is a strided view of the state's storage. Any other
  /// output is valid until the next run, and may share an input's memory. If its shape depends on
  /// data, this waits for the run.
  TensorView output(const std::string& name);

  /// Makes runs use this profile of the plan, and its kernels. With `std::nullopt`, each run uses
  /// the profile whose optimum is closest, among those that its shapes fit.
  void set_profile(std::optional<int> number);
  /// Returns the profile that a run with the bound shapes would use.
  int profile();

  /// A plan for several ranks needs a communicator with that many ranks, on the engine's device.
  void set_communicator(const Communicator& communicator);

  /// Does the setup of the first two runs with the bound tensors, without running. It plans and
  /// allocates memory, calls any output allocator, and captures the CUDA graph.
  void prepare();
  /// Starts a run on the stream, which may be capturing a CUDA graph. On the CPU, the run has
  /// finished when this returns. With branches or loops, it may wait for the device until their
  /// graph is captured. It waits for a data-dependent shape, and then cannot be captured, if the
  /// host must find that shape between kernels, or if an output that has it is bound or allocated.
  void enqueue(Stream stream);
  /// The same, on the context's own stream.
  void enqueue() { enqueue(stream()); }
  /// Runs on the stream, and waits. If a tensor overflows float16, Taut keeps it in float32 from
  /// then on and repeats the run. That needs the builder's library, a plan for one rank with no
  /// states, and no earlier `enqueue` still to be synchronized. Otherwise it throws `overflow`.
  void execute(Stream stream);
  void execute() { execute(stream()); }
  /// Waits for the last run. Throws if any run since the previous call had an index out of range or
  /// a value that float16 cannot hold.
  void synchronize();
  /// Like `synchronize`, but does not wait, so it reports only the failures so far.
  void check();

  /// Like `execute`, but returns at once, on any device and for any plan. When the run has
  /// finished, the context's own thread calls `done`, which may use the context and CUDA. Other
  /// calls on the context block until then. Any failure is passed to `done`.
  void submit(Stream stream, Completion done);
  std::future<void> submit(Stream stream);
  std::future<void> submit() { return submit(stream()); }
  /// Calls `job` on that same thread, after all that was submitted before it. The job may make any
  /// call on the context, or destroy it. This never waits, even while a run is in progress, so an
  /// event loop can drive the context with it.
  void submit_job(std::function<void()> job);

  Stream stream() const;

  /// Returns the size of the context's activation and workspace memory, which grows as runs need
  /// it.
  std::int64_t memory_bytes() const;
  /// Returns the memory that the bound shapes need. It throws `unsupported` if the host must find a
  /// shape during the run.
  std::int64_t needed_memory_bytes();
  /// Waits for the last run, and then resizes the context's memory to what the bound shapes need.
  /// It frees all of it if an input is unbound, or if the host must find a shape during the run.
  void fit_memory();
  /// Makes later runs use the caller's memory for activations and workspace. It must be aligned as
  /// `Allocator` describes. A run that needs more than `bytes` is refused. Contexts that never run
  /// at the same time may share the memory. Pass null to let the context allocate again.
  void set_memory(void* memory, std::int64_t bytes);

  /// With a profiler, a run launches each step separately, waits for it and reports its time. The
  /// time includes a few microseconds of launch overhead.
  void set_profiler(Profiler profiler);
  /// With a watcher, a run waits after each step and passes the named tensors to the watcher. The
  /// names come from `Engine::watchable_tensors`, and an empty list means all of them. The run uses
  /// the same kernels and memory as it does without a watcher.
  void set_watcher(Watcher watcher, const std::vector<std::string>& names = {});

 private:
  friend class Engine;
  friend struct ContextAccess;
  explicit Context(std::unique_ptr<runtime::Execution> execution);

  /// Once no submitted run is in progress.
  runtime::Execution& idle() const;

  std::unique_ptr<runtime::Execution> execution_;
};

}  // namespace taut

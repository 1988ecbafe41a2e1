#pragma once

#include "runtime/executable.h"
#include "runtime/watch.h"

namespace taut::runtime {

struct RunOptions {
  bool may_capture = false;
  // With either, the steps run one at a time, on the queue's own stream.
  const Profiler* profiler = nullptr;
  const Watch* watch = nullptr;
};

/// The launches and the memory plan of one segment, for one set of sizes.
class Schedule {
 public:
  /// `variants` has one for each routine. Without them, the amount of work chooses.
  Schedule(const Executable& executable, int segment, const Bindings& sizes, int profile,
           const std::vector<int>& variants = {});

  int64_t arena_bytes() const { return arena_bytes_; }
  /// A call's tag is its task's number plus one.
  const std::vector<Call>& calls() const { return calls_; }

  /// Of an address in the arena that is bound.
  int64_t offset_of(const void* address) const {
    return static_cast<const char*>(address) - static_cast<const char*>(arena_);
  }

  bool is_captured() const { return graph_ != nullptr; }

  /// Makes it, and any graph that it has captured, serve other sizes. That is only possible if they
  /// need the same kernels and the same memory plan. If not, it returns false and is unchanged.
  bool resize(const Bindings& sizes, int profile);

  /// `ports` has the addresses of the inputs, then of the outputs.
  void bind(void* arena, const std::vector<void*>& ports);
  /// Captures the calls as a graph, unless there is one. Memory must be bound.
  void capture(Queue& queue);
  /// With `may_capture`, the second run with the same memory captures a graph, and later ones
  /// replay it.
  void run(Queue& queue, Stream stream, const RunOptions& options);

 private:
  /// An address in a call that is known only when memory is bound.
  struct Reference {
    int call;
    int slot;  ///< -1 for the workspace.
    int64_t target;
  };

  /// The variant that a routine's amount of work has chosen, and the one that could be used.
  struct Choice {
    int wanted, used;
    const plan::Task* task;  ///< One of those that run it.
  };
  using Launches = std::map<const Kernel*, std::unique_ptr<Launch>>;

  /// What is set aside for a buffer whose size varies.
  int64_t reserved_bytes(int64_t bytes) const;
  /// The launches that differ at those sizes, if they can take the place of the present ones.
  std::optional<Launches> prepare_changed(const Bindings& sizes, int profile) const;
  void add_calls(const plan::Segment& segment, const Bindings& sizes, int profile,
                 const std::vector<int>& variants);
  /// Gives the newest call its buffers.
  void add_references(const Kernel& kernel, const std::vector<int>& buffers);
  void fetch_weights_ahead();
  void forget_graph();
  void launch(Queue& queue, Stream stream, const RunOptions& options);
  void run_stepwise(Queue& queue, const RunOptions& options) const;

  const Executable* executable_;
  int input_count_;
  Bindings sizes_;
  bool has_growing_states_;
  std::map<int, Choice> choices_;                  ///< By routine.
  std::vector<std::pair<Dim, int64_t>> reserved_;  ///< For each size of buffer that varies.
  Launches launches_;
  std::vector<Call> calls_;
  std::vector<const plan::Variant*> variants_;  ///< Of each call.
  std::vector<Reference> arena_references_;     ///< To offsets.
  std::vector<Reference> port_references_;  ///< To positions in `ports`, in the order of the calls.
  int64_t arena_bytes_ = 0;
  std::optional<std::uint32_t> signature_;  ///< Of all its collectives, if it has any.

  void* arena_ = nullptr;
  std::vector<void*> ports_;
  bool has_run_ = false;
  std::unique_ptr<LaunchGraph> graph_;
};

}  // namespace taut::runtime

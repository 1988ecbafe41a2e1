#pragma once

#include "runtime/executable.h"
#include "runtime/watch.h"

namespace taut::runtime {

/// Fewer calls are launched sooner than a graph of them is patched.
constexpr int kFewestCapturedCalls = 8;

struct RunOptions {
  bool may_capture = false;
  // With either, the steps run one at a time, on the queue's own stream.
  const Profiler* profiler = nullptr;
  const Watch* watch = nullptr;
  bool is_in_capture = false;  ///< Whether the stream is capturing a graph of the caller's.
};

class CallPlanner;

/// The launches of a plan or of one stage, for one set of sizes, and the branches and loops over
/// them. All share one arena. A GPU runs it as one graph, and otherwise the host walks it.
class Schedule {
 public:
  /// Adds the calls of a stage, and returns the tree over them.
  using StagePlanner = std::function<ControlTree(CallPlanner&)>;

  /// `variants` has one for each routine. Without them, the amount of work chooses. Without
  /// `plan_stage` it is of the whole plan, and the sizes must come from `find_fixed_sizes`.
  Schedule(const Executable& executable, const Bindings& sizes, int profile,
           const std::vector<int>& variants = {}, const StagePlanner& plan_stage = {});

  int64_t arena_bytes() const { return arena_bytes_; }
  /// A step's tag is its task's number plus one.
  const std::vector<Call>& calls() const { return calls_; }

  /// Of an address in the arena that is bound.
  int64_t offset_of(const void* address) const {
    return static_cast<const char*>(address) - static_cast<const char*>(arena_);
  }

  bool has_branches_or_loops() const;
  /// Whether all of it is one graph.
  bool is_captured() const { return graph_ != nullptr; }
  /// Why no graph can hold all of it, or nothing.
  std::optional<std::string> obstacle_to_capture() const;

  /// Makes it, and any graph that it has captured, serve other sizes. That is only possible if they
  /// need the same kernels and the same memory plan. If not, it returns false and is unchanged.
  bool resize(const Bindings& sizes, int profile);

  /// `ports` has the addresses of the inputs, then of the stored outputs. For a whole script, the
  /// counter of random draws follows. A stage has ports of its own.
  void bind(void* arena, const std::vector<void*>& ports);
  /// A graph's copy and memset nodes refer to allocations, and crash the driver once those are
  /// freed, even if the same addresses are allocated again. `count` must change whenever bound
  /// memory may have been replaced.
  void notice_allocations(int64_t count);
  /// Captures the calls as a graph, unless there is one. Memory must be bound.
  void capture(Queue& queue);
  /// With `may_capture`, the second run with the same memory captures a graph, and later ones
  /// replay it.
  void run(Queue& queue, Stream stream, const RunOptions& options);

 private:
  friend class CallPlanner;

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
  void fetch_weights_ahead();
  void forget_graph();
  /// Has the graph that holds the call, if there is one, take up its changes.
  void update_graph(int position);

  // These are in schedule_run.cpp.
  void capture_pieces(Queue& queue, const ControlTree& tree);
  void launch(Queue& queue, Stream stream, const RunOptions& options);
  void walk(const ControlTree& tree, Queue& queue, Stream stream, const RunOptions& options) const;
  void walk_loop(const ControlNode& loop, Queue& queue, Stream stream,
                 const RunOptions& options) const;
  void run_stepwise(const ControlNode& node, Queue& queue, const RunOptions& options) const;

  const Executable* executable_;
  Bindings sizes_;
  bool is_resizable_;
  std::map<int, Choice> choices_;                  ///< By routine.
  std::vector<std::pair<Dim, int64_t>> reserved_;  ///< For each size of buffer that varies.
  /// The conditions, trip counts and sizes of copies, with their values, in the order of the calls.
  std::vector<std::pair<Dim, int64_t>> relied_on_;
  Launches launches_;
  std::vector<std::unique_ptr<Launch>> own_launches_;  ///< Copies, counts and transfers.
  std::vector<Call> calls_;
  ControlTree tree_;
  std::vector<const plan::Variant*> variants_;  ///< Of each call that is a step.
  std::vector<Reference> arena_references_;     ///< To offsets.
  std::vector<Reference> port_references_;  ///< To positions in `ports`, in the order of the calls.
  int64_t arena_bytes_ = 0;
  std::optional<std::uint32_t> signature_;  ///< Of all its collectives, if it has any.

  void* arena_ = nullptr;
  int64_t allocations_ = 0;
  std::vector<void*> ports_;
  bool has_run_ = false, has_tried_capture_ = false;
  std::unique_ptr<LaunchGraph> graph_;
  /// If that cannot be made: graphs of the longer ranges of calls, by their first positions.
  struct Piece {
    int end;
    std::unique_ptr<LaunchGraph> graph;
  };
  std::map<int, Piece> pieces_;
};

}  // namespace taut::runtime

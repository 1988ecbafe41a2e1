#pragma once

#include <list>

#include "runtime/activations.h"
#include "runtime/ports.h"
#include "runtime/stage_walker.h"
#include "runtime/staging.h"
#include "runtime/worker.h"

namespace taut::runtime {

/// What a Context is. The public class documents the methods.
class Execution {
 public:
  Execution(std::shared_ptr<const Executable> executable, const ContextOptions& options);
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution();

  // These two are in easy_run.cpp.
  std::map<std::string, Tensor> run(const std::map<std::string, TensorView>& inputs);
  /// Binds the inputs, or copies of those that cannot be bound or that a run would change.
  void bind_staged(const std::map<std::string, TensorView>& inputs);

  // These two are in outputs.cpp.
  Shape output_shape(const std::string& name);
  TensorView output(const std::string& name);

  void unbind();
  void set_profile(std::optional<int> number);
  void set_group(std::shared_ptr<Group> group);
  void prepare();
  void enqueue(Stream stream);
  void execute(Stream stream);  ///< This and what it needs are in recovery.cpp.
  /// `enqueue` if no kernel can report a fault or the stream is capturing, and otherwise `execute`.
  void enqueue_or_execute(Stream stream);
  void synchronize();
  void check();
  void submit(Stream stream, Completion done);
  void submit_job(std::function<void()> job) { worker_.post(std::move(job)); }
  void wait_for_submitted() const { worker_.wait(); }

  int64_t memory_bytes() const {
    return activations_.bytes() + (walker_ ? walker_->memory_bytes() : 0);
  }
  void fit_memory();
  void set_memory(void* memory, int64_t bytes);
  void set_profiler(Profiler profiler) { profiler_ = std::move(profiler); }
  void set_watcher(Watcher watcher, const std::vector<std::string>& names);

  /// For a profiler: the values of the symbols in the step that has just run.
  const Bindings& step_sizes() {
    return shape_binding().schedule ? shape_binding().sizes : walker_->sizes();
  }
  const Executable& executable() const { return *executable_; }
  Queue& queue() const { return *queue_; }
  Ports& ports() { return ports_; }
  /// For the shapes that are bound.
  ShapeBinding& shape_binding();

 private:
  std::map<std::string, Tensor> run_staged(const std::map<std::string, TensorView>& inputs);
  ShapeBinding& binding_for(ShapeBindingKey key);
  /// Takes the schedule of an earlier binding that can be resized, and forgets that binding.
  std::optional<Schedule> recycle_schedule(const ShapeBinding& wanted);
  bool is_stepwise() const { return profiler_ || watch_; }
  /// For the calls that wait for the run's end.
  void refuse_capture(Stream stream) const;
  void check_capture(const ShapeBinding& bound) const;
  void add_to_capture(ShapeBinding& bound, Stream stream);
  void run_schedule(ShapeBinding& bound, Stream stream, const RunOptions& options);

  // These are in outputs.cpp. An output is *open* if its shape has a device size.
  void check_output(int number, const Shape& needed) const;
  /// From the output allocator.
  void* allocate_output(int number, const Shape& shape) const;
  /// Room for so many elements in the context's own memory.
  void* reserve_output(int number, int64_t count);
  /// Gives it its memory, and that of every port.
  void bind_schedule(ShapeBinding& bound);
  /// An open output that goes to the caller's memory, and so makes a run wait for its shape.
  std::optional<int> find_awaited_output(const ShapeBinding& bound) const;
  void deliver_open_outputs(const ShapeBinding& bound, Stream stream);
  /// Copies an output to where it is bound or the allocator wants it, or else leaves it there.
  void deliver(int number, void* memory, const Shape& shape, Stream stream);
  /// Of an output of the last run, which must have ended if it has device sizes.
  Shape found_shape(int number) const;

  // These are in staged_run.cpp.
  /// Makes what the executable's script and device sizes need.
  void adopt_code();
  void run_in_stages(const ShapeBinding& bound, Stream stream, const RunOptions& options);
  /// A new tensor of the source's shape, which `copy` fills.
  Held dense_copy(const Held& source, const Copy& copy, Stream stream);
  void copy_rows(void* to, void* from, const Copy& copy, Stream stream);
  void write_states(const ShapeBinding& bound, Stream stream);

  /// Calls `attempt`, which waits for a run. If that overflows and `may_repeat`, it changes to
  /// wider code and calls it again.
  void widen_until_finite(bool may_repeat, const std::function<void()>& attempt);
  /// Whether a run of what is bound may be made again, with no failure of an earlier one lost.
  bool may_repeat() const { return !has_unchecked_runs_ && executable_->program().states.empty(); }
  bool has_infinite_input() const;
  void change_code(std::shared_ptr<const Executable> executable);
  void forget_schedules();

  std::shared_ptr<const Executable> original_;    ///< The engine's, whose ports all its code has.
  std::shared_ptr<const Executable> executable_;  ///< That, or a widened one.
  /// What later runs go back to, after one that needed the widest code only for its own inputs.
  std::shared_ptr<const Executable> usual_;
  /// What the caller's graphs have captured.
  std::vector<std::shared_ptr<const Executable>> captured_;
  std::vector<Memory> captured_memory_;
  ContextOptions options_;
  std::unique_ptr<Queue> queue_;
  Ports ports_;
  Staging staging_;
  Activations activations_;
  Memory draws_;         ///< An int64 that counts random draws, if the plan makes any.
  Memory device_sizes_;  ///< If it has any: host memory, in which kernels store their values.
  std::unique_ptr<StageWalker> walker_;  ///< If it has a script, for shapes with no schedule.
  Profiler profiler_;
  std::optional<Watch> watch_;
  int profile_ = -1;

  std::list<ShapeBinding> bindings_;  ///< The most recently used first.
  std::map<ShapeBindingKey, std::list<ShapeBinding>::iterator> bindings_by_key_;
  int64_t revision_ = -1;         ///< Of the ports, when the first binding was found to be theirs.
  int64_t staged_revision_ = -1;  ///< Of the ports, when they were given copies of growing states.

  // Of the last run.
  std::optional<void*> last_stream_;
  bool has_unchecked_runs_ = false, has_unchecked_loops_ = false;
  int overflowed_task_ = -1;
  std::vector<void*> addresses_;
  Bindings sizes_of_run_;  ///< If the outputs' shapes were not known before it.
  std::vector<std::optional<TensorView>> results_;  ///< By port, for outputs that were not bound.
  std::vector<Held> held_;                          ///< The script's outputs.

  Worker worker_;
};

/// Throws if only a run can tell.
int64_t needed_memory_bytes(const ShapeBinding& binding);

}  // namespace taut::runtime

namespace taut {

/// The inside of the public class, for Taut's own code.
struct ContextAccess {
  static runtime::Execution& execution(Context& context) { return context.idle(); }
};

}  // namespace taut

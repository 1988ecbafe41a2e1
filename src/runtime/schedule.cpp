#include "runtime/schedule.h"

#include <utility>

#include "base/tensor.h"
#include "runtime/group.h"
#include "runtime/memory_plan.h"
#include "runtime/weight_streams.h"

namespace taut::runtime {

using Role = plan::Buffer::Role;

Schedule::Schedule(const Executable& executable, int segment, const Bindings& sizes, int profile,
                   const std::vector<int>& variants)
    : executable_(&executable),
      input_count_(executable.program().segments[segment].input_count),
      sizes_(sizes),
      has_growing_states_(executable.program().has_growing_states()) {
  add_calls(executable.program().segments[segment], sizes, profile, variants);
  fetch_weights_ahead();
  for (const Call& call : calls_) {
    if (const std::uint32_t own = call.launch->signature())
      signature_ = signature_.value_or(0) * 16777619U + own;
  }
}

void Schedule::add_calls(const plan::Segment& segment, const Bindings& sizes, int profile,
                         const std::vector<int>& variants) {
  const plan::Program& program = executable_->program();
  const auto reserve = [&](Dim size, int64_t bytes) {
    if (size.is_constant()) return bytes;
    find_or_add(reserved_, {size, reserved_bytes(bytes)});
    return reserved_bytes(bytes);
  };
  const auto bytes_of = [&](int buffer) {
    const ir::Type& type = program.buffers[buffer].type;
    const int64_t bytes = storage_bytes(type.element, element_count(evaluate(type.shape, sizes)));
    return has_growing_states_ ? reserve(type.bytes(), bytes) : bytes;
  };
  // The program's buffers come first, under their own numbers. Only activations get a size. Time
  // is counted in waves: runs of tasks that may overlap.
  std::vector<Lifetime> lifetimes(program.buffers.size());
  std::vector<int> last_written(program.buffers.size(), -1);
  std::vector<int> last_read = last_written;
  int wave = -1;
  const auto add_temporary = [&](int64_t bytes) {
    lifetimes.push_back({bytes, wave, wave});
    return length(lifetimes) - 1;
  };
  const auto launch_of = [&](const Kernel& kernel) {
    if (!launches_.contains(&kernel)) launches_.emplace(&kernel, kernel.prepare(sizes));
    return launches_.at(&kernel).get();
  };
  const auto variant_of = [&](const plan::Task& task) {
    if (choices_.contains(task.routine)) return choices_[task.routine].used;
    const int wanted = variants.empty() ? program.routines[task.routine].variant_for(sizes, profile)
                                        : variants[task.routine];
    for (int variant = wanted;;) {
      try {
        for (const auto& kernel : executable_->kernels(task.routine, variant)) launch_of(*kernel);
        choices_[task.routine] = {wanted, variant, &task};
        return variant;
      } catch (const Error& error) {
        const std::optional<int> next = executable_->fallback_for(task, variant, error);
        if (!next) throw;
        variant = *next;
      }
    }
  };

  for (int number = segment.first_task; number < segment.end_task; ++number) {
    const plan::Task& task = program.tasks[number];
    if (std::ranges::all_of(task.writes, [&](int buffer) { return bytes_of(buffer) == 0; }))
      continue;
    const plan::Routine& routine = program.routines[task.routine];
    const int variant = variant_of(task);
    const auto& kernels = executable_->kernels(task.routine, variant);
    const bool is_independent =
        !calls_.empty() && calls_.back().launch->can_overlap() && kernels.size() == 1 &&
        launch_of(*kernels[0])->can_overlap() &&
        std::ranges::none_of(task.reads,
                             [&](int buffer) { return last_written[buffer] == wave; }) &&
        std::ranges::none_of(task.writes, [&](int buffer) { return last_read[buffer] == wave; });
    if (!is_independent) ++wave;

    for (const int buffer : task.reads) lifetimes[buffer].last = last_read[buffer] = wave;
    for (const int buffer : task.writes) {
      // The parts of a concatenation are written by several tasks.
      const int first = last_written[buffer] < 0 ? wave : lifetimes[buffer].first;
      last_written[buffer] = wave;
      if (program.buffers[buffer].role == Role::activation)
        lifetimes[buffer] = {bytes_of(buffer), first, wave};
    }
    std::vector<int> buffers = concatenated(task.reads, task.writes);
    for (const Dim bytes : routine.variants[variant].scratch_bytes)
      buffers.push_back(add_temporary(reserve(bytes, evaluate(bytes, sizes))));

    for (const auto& kernel : kernels) {
      const Launch* launch = launch_of(*kernel);
      arena_references_.push_back(
          {length(calls_), -1, add_temporary(reserved_bytes(launch->workspace_bytes()))});
      calls_.push_back({launch,
                        {},
                        nullptr,
                        number + 1,
                        is_independent,
                        {},
                        executable_->label(number).c_str()});
      variants_.push_back(&routine.variants[variant]);
      add_references(*kernel, buffers);
    }
  }

  const MemoryPlan memory = plan_memory(lifetimes);
  arena_bytes_ = memory.bytes;
  for (Reference& reference : arena_references_)
    reference.target = memory.offsets[reference.target];
}

void Schedule::add_references(const Kernel& kernel, const std::vector<int>& buffers) {
  const plan::Program& program = executable_->program();
  const int position = length(calls_) - 1;
  calls_.back().buffers.resize(buffers.size());
  for (int slot = 0; slot < length(buffers); ++slot) {
    const plan::Buffer* buffer =
        buffers[slot] < length(program.buffers) ? &program.buffers[buffers[slot]] : nullptr;
    if (buffer == nullptr || buffer->role == Role::activation) {
      arena_references_.push_back({position, slot, buffers[slot]});
    } else if (buffer->role == Role::weight) {
      calls_.back().buffers[slot] = executable_->weight(buffers[slot], kernel, slot);
    } else {
      port_references_.push_back(
          {position, slot, buffer->index + (buffer->role == Role::output ? input_count_ : 0)});
    }
  }
}

/// A kernel that cannot start early would otherwise wait for its weights to come from memory.
void Schedule::fetch_weights_ahead() {
  const plan::Program& program = executable_->program();
  constexpr int64_t kMostBytes = 12 << 20;    // more would push out the activations
  constexpr int64_t kFewMultiplications = 8;  // for each byte of weights
  std::vector<std::span<const char>> streamed(calls_.size());
  for (int position = 1; position < length(calls_); ++position) {
    Call& earlier = calls_[position - 1];
    const plan::Task& task = program.tasks[calls_[position].tag - 1];
    if (task.multiplications == 0 || earlier.tag == calls_[position].tag) continue;
    for (int slot = 0; slot < length(task.reads); ++slot) {
      const plan::Buffer& buffer = program.buffers[task.reads[slot]];
      if (buffer.role != Role::weight) continue;
      const int64_t bytes = evaluate(buffer.type.bytes(), {});
      const std::span weights(static_cast<const char*>(calls_[position].buffers[slot]), bytes);
      if (earlier.launch->can_overlap() && bytes > std::ssize(earlier.ahead) && bytes <= kMostBytes)
        earlier.ahead = weights;
      if (evaluate(task.multiplications, sizes_) <= kFewMultiplications * bytes)
        streamed[position] = weights;
    }
  }
  fetch_streamed_weights(calls_, streamed);
}

void Schedule::bind(void* arena, const std::vector<void*>& ports) {
  if (arena != arena_) {
    arena_ = arena;
    forget_graph();
    for (const Reference& reference : arena_references_) {
      Call& call = calls_[reference.call];
      (reference.slot < 0 ? call.workspace : call.buffers[reference.slot]) =
          offset_by(arena, reference.target);
    }
  }
  if (ports == ports_) return;
  ports_ = ports;
  bool changed = false;
  for (auto next = port_references_.begin(); next != port_references_.end();) {
    const Reference reference = *next++;
    Call& call = calls_[reference.call];
    if (std::exchange(call.buffers[reference.slot], ports[reference.target]) !=
        ports[reference.target]) {
      changed = true;
      if (call.launch->pins_address(reference.slot)) forget_graph();
    }
    const bool ends_call = next == port_references_.end() || next->call != reference.call;
    if (ends_call && std::exchange(changed, false) && graph_) graph_->rebind(reference.call, call);
  }
}

void Schedule::forget_graph() {
  graph_.reset();
  has_run_ = false;
}

void Schedule::capture(Queue& queue) {
  if (!graph_) graph_ = queue.capture(calls_);
}

void Schedule::run(Queue& queue, Stream stream, const RunOptions& options) {
  if (!signature_ || queue.group() == nullptr) return launch(queue, stream, options);
  queue.group()->begin(*signature_, stream);
  launch(queue, stream, options);
  queue.group()->end(stream);
}

void Schedule::launch(Queue& queue, Stream stream, const RunOptions& options) {
  if (options.profiler != nullptr || options.watch != nullptr) return run_stepwise(queue, options);
  if (options.may_capture && has_run_) capture(queue);
  has_run_ = true;
  if (options.may_capture && graph_) {
    graph_->replay(stream);
  } else {
    queue.run(calls_, stream);
  }
}

void Schedule::run_stepwise(Queue& queue, const RunOptions& options) const {
  for (int begin = 0, end = 0; begin < length(calls_); begin = end) {
    while (end < length(calls_) && calls_[end].tag == calls_[begin].tag) ++end;
    const double milliseconds = queue.time(
        [&] { queue.run(std::span(calls_).subspan(begin, end - begin), queue.stream()); });
    const int step = calls_[begin].tag - 1;
    const plan::Task& task = executable_->program().tasks[step];
    if (options.profiler != nullptr)
      (*options.profiler)(
          {step, task.operations, task.origins, variants_[begin]->name, milliseconds});
    if (options.watch != nullptr) options.watch->after(task, calls_[begin], sizes_, queue);
  }
}

}  // namespace taut::runtime

#include "runtime/schedule.h"

#include <utility>

#include "base/tensor.h"
#include "runtime/memory_plan.h"

namespace taut::runtime {

using Role = plan::Buffer::Role;

Schedule::Schedule(const Executable& executable, std::vector<Shape> input_shapes)
    : input_shapes_(std::move(input_shapes)) {
  const Bindings sizes = executable.bind_sizes(input_shapes_);
  output_shapes_ = transformed(executable.program().outputs, [&](const plan::Port& port) {
    return evaluate(port.type.shape, sizes);
  });
  add_calls(executable, sizes);
}

void Schedule::add_calls(const Executable& executable, const Bindings& sizes) {
  const plan::Program& program = executable.program();
  const auto bytes_of = [&](int buffer) {
    const ir::Type& type = program.buffers[buffer].type;
    return storage_bytes(type.element, element_count(evaluate(type.shape, sizes)));
  };
  // The program's buffers come first, under their own numbers. Only activations get a size.
  std::vector<Lifetime> lifetimes(program.buffers.size());
  const auto add_temporary = [&](int64_t bytes, int task) {
    lifetimes.push_back({bytes, task, task});
    return length(lifetimes) - 1;
  };
  std::map<const Kernel*, const Launch*> prepared;

  for (int number = 0; number < length(program.tasks); ++number) {
    const plan::Task& task = program.tasks[number];
    if (std::ranges::all_of(task.writes, [&](int buffer) { return bytes_of(buffer) == 0; }))
      continue;
    for (const int buffer : task.reads) lifetimes[buffer].last = number;
    for (const int buffer : task.writes) {
      if (program.buffers[buffer].role == Role::activation)
        lifetimes[buffer] = {bytes_of(buffer), number, number};
    }
    const plan::Routine& routine = program.routines[task.routine];
    const int variant = routine.variant_for(evaluate(routine.work, sizes));
    std::vector<int> buffers = concatenated(task.reads, task.writes);
    for (const Dim bytes : routine.variants[variant].scratch_bytes)
      buffers.push_back(add_temporary(evaluate(bytes, sizes), number));

    for (const auto& kernel : executable.kernels(task.routine, variant)) {
      const Launch*& launch = prepared[kernel.get()];
      if (launch == nullptr) launch = launches_.emplace_back(kernel->prepare(sizes)).get();
      const int position = length(calls_);
      Call& call = calls_.emplace_back(
          Call{launch, std::vector<void*>(buffers.size()), nullptr, number + 1});
      arena_references_.push_back({position, -1, add_temporary(launch->workspace_bytes(), number)});
      for (int slot = 0; slot < length(buffers); ++slot) {
        const plan::Buffer* buffer =
            buffers[slot] < length(program.buffers) ? &program.buffers[buffers[slot]] : nullptr;
        if (buffer == nullptr || buffer->role == Role::activation) {
          arena_references_.push_back({position, slot, buffers[slot]});
        } else if (buffer->role == Role::weight) {
          call.buffers[slot] = executable.weight(buffers[slot], *kernel, slot);
        } else {
          port_references_.push_back(
              {position, slot,
               buffer->index + (buffer->role == Role::output ? length(program.inputs) : 0)});
        }
      }
    }
  }

  const MemoryPlan memory = plan_memory(lifetimes);
  arena_bytes_ = memory.bytes;
  for (Reference& reference : arena_references_)
    reference.target = memory.offsets[reference.target];
}

void Schedule::bind(void* arena, const std::vector<void*>& ports) {
  if (arena != arena_) {
    arena_ = arena;
    recording_.reset();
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
        ports[reference.target])
      changed = true;
    const bool ends_call = next == port_references_.end() || next->call != reference.call;
    if (ends_call && std::exchange(changed, false) && recording_ &&
        !recording_->rebind(reference.call, call))
      recording_.reset();
  }
}

void Schedule::run(Queue& queue, Stream stream, bool may_record) {
  if (may_record && has_run_ && !recording_) recording_ = queue.record(calls_);
  has_run_ = true;
  if (may_record && recording_) {
    recording_->replay(stream);
  } else {
    queue.run(calls_, stream);
  }
}

}  // namespace taut::runtime

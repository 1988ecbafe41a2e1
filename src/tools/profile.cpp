#include "tools/profile.h"

#include "tools/console.h"

namespace taut::tools {
namespace {

constexpr int kRepetitions = 8;

struct Entry {
  const plan::Task* task = nullptr;
  int count = 0;
  double milliseconds = 0;
};

/// A step never writes what it reads, so it can be repeated in place.
double time_step(runtime::Queue& queue, const std::vector<runtime::Call>& calls) {
  std::vector<runtime::Call> burst;
  for (int i = 0; i < kRepetitions; ++i) burst = concatenated(burst, calls);
  const auto recording = queue.record(burst);
  const auto enqueue = [&] {
    recording ? recording->replay(queue.stream()) : queue.run(burst, queue.stream());
  };
  double best = queue.time(enqueue);
  for (int round = 0; recording && round < 3; ++round) {
    enqueue();  // keeps the device busy while the timed one is launched
    best = std::min(best, queue.time(enqueue));
  }
  return best / kRepetitions;
}

}  // namespace

void print_profile(const runtime::Executable& executable, runtime::Execution& execution) {
  const plan::Program& program = executable.program();
  const Bindings sizes = executable.bind_sizes(execution.schedule().input_shapes());
  std::map<int, std::vector<runtime::Call>> calls_by_task;
  for (const runtime::Call& call : execution.schedule().calls())
    calls_by_task[call.tag - 1].push_back(call);

  std::vector<Entry> entries(program.routines.size());
  double total = 0;
  for (const auto& [number, calls] : calls_by_task) {
    const plan::Task& task = program.tasks[number];
    const double milliseconds = time_step(execution.queue(), calls);
    Entry& entry = entries[task.routine];
    entry = {entry.task != nullptr ? entry.task : &task, entry.count + 1,
             entry.milliseconds + milliseconds};
    total += milliseconds;
  }
  std::erase_if(entries, [](const Entry& entry) { return entry.count == 0; });
  std::ranges::sort(entries, std::greater<>(), &Entry::milliseconds);

  say("{:>6} {:>5} {:>10}  step", "share", "count", "us each");
  for (const Entry& entry : entries) {
    const plan::Routine& routine = program.routines[entry.task->routine];
    const ir::Type& result = program.buffers[entry.task->writes[0]].type;
    say("{:5.1f}% {:5} {:10.2f}  {} -> {}: {}", 100 * entry.milliseconds / total, entry.count,
        1e3 * entry.milliseconds / entry.count, entry.task->operations,
        shape_text(evaluate(result.shape, sizes)),
        routine.variants[routine.variant_for(evaluate(routine.work, sizes))].name);
  }
  say("The steps add up to {:.4g} ms, with their operands in the cache where they fit.", total);
}

}  // namespace taut::tools

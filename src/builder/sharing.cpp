#include "builder/sharing.h"

namespace taut::builder {
namespace {

using Role = plan::Buffer::Role;
using Position = std::vector<plan::Task>::iterator;

bool is_read(int buffer, Position begin, Position end) {
  return std::any_of(begin, end, [&](const auto& task) { return contains(task.reads, buffer); });
}

/// The task that writes `result` back to the state, if that is the last use of it. Otherwise `end`.
Position find_write_back(int state, int result, Position begin, Position end) {
  const auto found =
      std::find_if(begin, end, [&](const auto& task) { return contains(task.writes, state); });
  const bool is_last_use = found != end && found->reads == std::vector{result} &&
                           found->aliases == std::vector{0} && !is_read(result, found + 1, end);
  return is_last_use ? found : end;
}

void replace_buffer(int old, int replacement, Position begin, Position end) {
  for (auto task = begin; task != end; ++task) {
    std::ranges::replace(task->reads, old, replacement);
    std::ranges::replace(task->writes, old, replacement);
  }
}

void update_in_place(plan::Program& program, int first) {
  std::vector<plan::Task>& tasks = program.tasks;
  for (int number = first; number < length(tasks); ++number) {
    for (int i = 0; i < length(tasks[number].aliases); ++i) {
      const auto task = tasks.begin() + number;
      if (task->aliases[i] < 0) continue;
      const int operand = task->reads[task->aliases[i]];
      const int result = task->writes[i];
      const plan::Buffer& source = program.buffers[operand];
      if (program.buffers[result].role != Role::activation ||
          source.type.bytes() != program.buffers[result].type.bytes() ||
          is_read(operand, task + 1, tasks.end()))
        continue;
      if (source.role != Role::activation) {
        const auto write_back = find_write_back(operand, result, task + 1, tasks.end());
        if (write_back == tasks.end()) continue;
        tasks.erase(write_back);
      }
      replace_buffer(result, operand, task, tasks.end());
    }
  }
}

bool is_scatter(const plan::Task& task) { return task.operations == "scatter"; }

/// Where only scatters use a buffer that is then copied to an output, they write the output. Other
/// kernels may be a library's, and so were chosen for buffers that are not the caller's.
void scatter_into_outputs(plan::Program& program, int first) {
  std::vector<plan::Task>& tasks = program.tasks;
  for (int number = length(tasks) - 1; number >= first; --number) {
    const auto copy = tasks.begin() + number;
    if (copy->operations != "copy" || copy->aliases != std::vector{0}) continue;
    const int from = copy->reads[0];
    const int to = copy->writes[0];
    const auto is_free = [&](const plan::Task& task) {
      return is_scatter(task) || !(contains(task.reads, from) || contains(task.writes, from));
    };
    if (program.buffers[from].role != Role::activation ||
        program.buffers[to].role != Role::output ||
        !std::all_of(tasks.begin() + first, copy, is_free) || is_read(from, copy + 1, tasks.end()))
      continue;
    replace_buffer(from, to, tasks.begin() + first, copy);
    plan::Task& writer = *std::find_if(std::make_reverse_iterator(copy), tasks.rend(),
                                       [&](const auto& task) { return task.writes[0] == to; });
    writer.watchables = concatenated(writer.watchables, copy->watchables);
    tasks.erase(copy);
  }
}

void find_donors(plan::Program& program, plan::Segment& segment) {
  std::vector<plan::Task>& tasks = program.tasks;
  for (auto task = tasks.begin() + segment.first_task; task != tasks.end(); ++task) {
    if (!is_scatter(*task) || task->aliases[0] < 0) continue;
    const int data = task->reads[task->aliases[0]];
    const plan::Buffer& source = program.buffers[data];
    const plan::Buffer& result = program.buffers[task->writes[0]];
    if (source.role == Role::input && result.role == Role::output &&
        !is_read(data, task + 1, tasks.end()))
      segment.donors[result.index] = source.index;
  }
}

}  // namespace

void share_buffers(plan::Program& program, plan::Segment& segment) {
  update_in_place(program, segment.first_task);
  scatter_into_outputs(program, segment.first_task);
  find_donors(program, segment);
}

}  // namespace taut::builder

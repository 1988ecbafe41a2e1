#include "builder/order.h"

#include <list>
#include <unordered_map>

namespace taut::builder {

void order_tasks(plan::Program& program, int first) {
  // They bound how much longer results must be kept.
  constexpr int kFarthest = 24;
  constexpr std::size_t kWidestWave = 6;
  constexpr int64_t kLargestResult = 2 << 20;

  std::list<plan::Task> waiting(std::make_move_iterator(program.tasks.begin() + first),
                                std::make_move_iterator(program.tasks.end()));
  program.tasks.resize(first);
  std::unordered_map<int, int> writers_left;
  for (const plan::Task& task : waiting) {
    for (const int buffer : task.writes) ++writers_left[buffer];
  }
  const auto may_move_up = [&](const plan::Task& task) {
    // A state's old contents may still be needed.
    const auto is_small = [&](int buffer) {
      return program.buffers[buffer].role != plan::Buffer::Role::input &&
             optimum(program.buffers[buffer].type.bytes()) <= kLargestResult;
    };
    // Ranks whose other work differs must still meet in the same order.
    return !task.is_collective &&
           std::ranges::all_of(task.reads, [&](int buffer) { return writers_left[buffer] == 0; }) &&
           std::ranges::all_of(task.writes, is_small);
  };

  while (!waiting.empty()) {
    std::list<plan::Task> wave;
    auto next = waiting.begin();
    for (int seen = 0; next != waiting.end() && seen < kFarthest && wave.size() < kWidestWave;
         ++seen) {
      const auto task = next++;
      if (seen == 0 || may_move_up(*task)) wave.splice(wave.end(), waiting, task);
    }
    for (plan::Task& task : wave) {
      for (const int buffer : task.writes) --writers_left[buffer];
      program.tasks.push_back(std::move(task));
    }
  }
}

}  // namespace taut::builder

#include "builder/tuning/end_to_end_timing.h"

#include <cmath>
#include <limits>
#include <unordered_map>

#include "base/log.h"
#include "builder/assemble.h"
#include "builder/tuning/candidate_timing.h"
#include "builder/tuning/trial.h"
#include "runtime/fixed_sizes.h"
#include "runtime/schedule.h"

namespace taut::builder {
namespace {

constexpr double kLongestRun = 3;    // milliseconds; beyond it, noise hides a short kernel
constexpr int64_t kMostTrips = 256;  // more would take longer than that

class EndToEndTiming {
 public:
  /// The program's routines hold every variant that is in question.
  EndToEndTiming(plan::Program program, const WeightTable& table, Device device,
                 runtime::Queue& queue)
      : executable_(
            std::make_unique<runtime::Executable>(std::move(program), table.weights(), device)),
        queue_(queue) {}

  /// `finalists` has each routine's variants, the fastest alone first. Returns the one that it
  /// chooses. Some kernels only gain together, so it also starts from all the `likeliest`.
  std::vector<int> choose(const Bindings& sizes, const std::vector<std::vector<int>>& finalists,
                          const std::vector<int>& likeliest);

 private:
  struct Choice {
    std::vector<int> variants;  ///< By routine.
    runtime::Schedule schedule;
  };

  Choice prepare(const std::vector<int>& variants);
  /// Swaps in each other finalist, and keeps those that make the run faster.
  void improve(Choice& best, const std::vector<std::vector<int>>& finalists, int runs);
  double time(runtime::Schedule& schedule, int runs);
  bool is_faster(runtime::Schedule& alternative, runtime::Schedule& best, int runs);

  std::unique_ptr<runtime::Executable> executable_;
  runtime::Queue& queue_;
  Bindings sizes_;
  std::vector<runtime::Memory> ports_;
  runtime::Memory arena_;
  int64_t arena_bytes_ = 0;
};

EndToEndTiming::Choice EndToEndTiming::prepare(const std::vector<int>& variants) {
  runtime::Schedule schedule(*executable_, sizes_, 0, variants);
  if (schedule.arena_bytes() > arena_bytes_) {
    arena_bytes_ = schedule.arena_bytes();
    arena_ = executable_->backend().allocate(arena_bytes_);
  }
  return {variants, std::move(schedule)};
}

double EndToEndTiming::time(runtime::Schedule& schedule, int runs) {
  schedule.bind(arena_.get(), transformed(ports_, [](const auto& port) { return port.get(); }));
  const auto run = [&] { schedule.run(queue_, queue_.stream(), {.may_capture = true}); };
  // The last of these keeps the device busy while the timed ones are launched.
  if (!schedule.is_captured()) run();
  run();
  const double elapsed = queue_.time([&] {
    for (int i = 0; i < runs; ++i) run();
  });
  rest_after(elapsed);
  return elapsed / runs;
}

/// Only if its slowest round is faster than the other's fastest, which noise seldom brings about.
bool EndToEndTiming::is_faster(runtime::Schedule& alternative, runtime::Schedule& best, int runs) {
  constexpr int kRounds = 4;
  double slowest = 0;
  double fastest = std::numeric_limits<double>::infinity();
  for (int round = 0; round < kRounds && slowest < fastest; ++round) {
    slowest = std::max(slowest, time(alternative, runs));
    fastest = std::min(fastest, time(best, runs));
  }
  return slowest < fastest;
}

void EndToEndTiming::improve(Choice& best, const std::vector<std::vector<int>>& finalists,
                             int runs) {
  for (int routine = 0; routine < length(finalists); ++routine) {
    const int before = best.variants[routine];
    for (const int variant : finalists[routine]) {
      if (variant == before) continue;
      std::vector<int> changed = best.variants;
      changed[routine] = variant;
      Choice alternative = prepare(changed);
      if (is_faster(alternative.schedule, best.schedule, runs)) best = std::move(alternative);
    }
  }
}

std::vector<int> EndToEndTiming::choose(const Bindings& sizes,
                                        const std::vector<std::vector<int>>& finalists,
                                        const std::vector<int>& likeliest) {
  constexpr double kBurst = 0.6;
  const plan::Program& program = executable_->program();
  const runtime::Backend& backend = executable_->backend();
  sizes_ = sizes;
  ports_.clear();
  std::vector<plan::Port> ports = concatenated(program.inputs, program.stored_outputs());
  for (const plan::State& state : program.states) {
    ir::Type& storage = ports[state.input].type;
    if (state.axis < 0) continue;
    storage.shape[state.axis] =
        max(storage.shape[state.axis], program.outputs[state.output].type.shape[state.axis]);
  }
  if (!program.script.empty()) ports.push_back({"draws", {DataType::int64}});
  for (const plan::Port& port : ports) {
    const int64_t bytes = evaluate(port.type.bytes(), sizes);
    const Tensor pattern = trial_pattern(port.type.element, length(ports_));
    repeat_pattern(backend, ports_.emplace_back(backend.allocate(bytes)).get(), bytes, pattern);
  }

  Choice best = prepare(transformed(finalists, [](const auto& variants) { return variants[0]; }));
  const double first = time(best.schedule, 1);
  const int runs = static_cast<int>(std::ceil(kBurst / std::max(first, 0.02)));
  if (first < kLongestRun) {
    Choice other = prepare(likeliest);
    const bool is_promising =
        likeliest != best.variants && is_faster(other.schedule, best.schedule, runs);
    improve(best, finalists, runs);
    if (is_promising) improve(other, finalists, runs);
    if (is_promising && is_faster(other.schedule, best.schedule, runs)) best = std::move(other);
  }
  log(Severity::verbose, "the whole run went from {:.4f} ms to {:.4f} ms", first,
      time(best.schedule, runs));
  queue_.take_fault();  // the inputs were made up, so indices may have strayed
  return best.variants;
}

/// A run at one sample of sizes.
struct TimedRun {
  int profile;
  Bindings sizes;
  /// Its samples that have several finalists, each with its routine.
  std::vector<std::pair<int, ShapeSample*>> open = {};
};

/// Those with a choice to make, less those whose kernels alone show that they take too long. That
/// saves a large model from having its weights loaded for nothing.
std::vector<TimedRun> find_timed_runs(const Tuning& tuning, std::vector<TuningTask>& tasks,
                                      const std::vector<std::vector<Bindings>>& samples) {
  constexpr double kMostOverlap = 1.25;  // kernels that take turns may be faster than alone
  std::vector<TimedRun> runs;
  for (int profile = 0; profile < length(samples); ++profile) {
    for (const Bindings& sizes : samples[profile]) {
      if (std::ranges::count(runs, sizes, &TimedRun::sizes) > 0) continue;
      TimedRun run{profile, sizes};
      double milliseconds = 0;
      for (TuningTask& task : tasks) {
        const auto uses = std::ranges::count(tuning.routine_of_fusion, task.routine);
        for (ShapeSample& sample : task.samples) {
          if (sample.problem.sizes != sizes) continue;
          milliseconds += static_cast<double>(uses) * sample.milliseconds;
          if (sample.finalists.size() > 1) run.open.emplace_back(task.routine, &sample);
        }
      }
      if (!run.open.empty() && milliseconds < kMostOverlap * kLongestRun)
        runs.push_back(std::move(run));
    }
  }
  return runs;
}

}  // namespace

bool refine_finalists(const Split& fused, const Tuning& tuning, std::vector<TuningTask>& tasks,
                      const std::vector<std::vector<Bindings>>& sizes, Device device,
                      runtime::Queue& queue, ProgressReporter& progress) {
  const std::vector<TimedRun> open = find_timed_runs(tuning, tasks, sizes);
  if (open.empty()) return false;
  Tuning with_finalists = tuning;
  std::unordered_map<const ShapeSample*, std::vector<int>> numbers;
  for (const TimedRun& run : open) {
    for (const auto& [routine, sample] : run.open) {
      std::vector<plan::Variant>& variants = with_finalists.routines[routine].variants;
      numbers[sample] = axis_range(length(variants), length(variants) + length(sample->finalists));
      variants = concatenated(std::move(variants), sample->finalists);
    }
  }
  WeightTable table;
  plan::Program program = assemble(fused, std::move(with_finalists), table);
  // The inputs are made up, so only the sizes can say how long a loop is.
  std::vector<TimedRun> runs;
  for (const TimedRun& run : open) {
    const auto fixed = runtime::find_fixed_sizes(program, run.sizes);
    if (fixed && fixed->most_trips <= kMostTrips)
      runs.push_back({run.profile, fixed->sizes, run.open});
  }
  int64_t weight_bytes = 0;
  for (const Tensor& weight : table.weights()) weight_bytes += weight.bytes();
  // A model that is larger than the GPU can be built, and then run with a weight budget.
  if (runs.empty() || weight_bytes > runtime::backend_for(device).free_bytes() / 2) return false;
  progress.begin("refining", length(runs));
  EndToEndTiming timing(std::move(program), table, device, queue);
  for (const TimedRun& run : runs) {
    const Dims known = transformed(run.sizes, [](const auto& entry) { return entry.first; });
    auto finalists = transformed(tuning.routines, [&](const plan::Routine& routine) {
      // Otherwise it is in a branch that these sizes do not take.
      const bool is_known = depends_only_on(routine.work, known);
      return std::vector{is_known ? routine.variant_for(run.sizes, run.profile) : 0};
    });
    auto likeliest = transformed(finalists, [](const auto& variants) { return variants[0]; });
    for (const auto& [routine, sample] : run.open) {
      finalists[routine] = numbers[sample];
      const auto found =
          std::ranges::find(sample->finalists, sample->likeliest, &plan::Variant::name);
      likeliest[routine] = finalists[routine][found - sample->finalists.begin()];
    }
    const std::vector<int> chosen = timing.choose(run.sizes, finalists, likeliest);
    for (const auto& [routine, sample] : run.open)
      std::swap(sample->finalists[0], sample->finalists[chosen[routine] - finalists[routine][0]]);
    progress.advance();
  }
  return true;
}

}  // namespace taut::builder

#include "builder/cliffs.h"

#include <map>

#include "base/log.h"

namespace taut::builder {
namespace {

/// Estimates may be off by a factor of 2 or 3, so a cliff is well beyond that.
constexpr double kCliffRatio = 8;
// What the cliffs must lose together to be worth a warning.
constexpr double kLeastLostShare = 0.2;
constexpr double kLeastLostSeconds = 250e-6;
constexpr int kMostWarnings = 3;

/// Of launches on a GPU. Even a tiny model may have a few loops that are shorter.
constexpr double kLeastLoopSeconds = 500e-6;

struct Cliff {
  double lost_seconds = 0;
  std::string description;
};

std::string seconds_text(double seconds) {
  return seconds < 0.9995e-3 ? format("{:.3g} us", 1e6 * seconds)
         : seconds < 0.9995  ? format("{:.3g} ms", 1e3 * seconds)
                             : format("{:.1f} s", seconds);
}

/// If not, it follows from data, and its optimum is only a guess.
bool follows_from_input_shapes(const plan::Program& program, Dim size) {
  Dims symbols;
  for (const plan::Port& input : program.inputs) {
    for (const Dim& axis : input.type.shape) collect_variables(axis, symbols);
  }
  return depends_only_on(size, symbols);
}

/// What a part of a run executes.
struct Tally {
  std::map<int, double> runs;  ///< By task: how many times.
  std::vector<Cliff> loops;    ///< The outermost ones, which lose the time of their launches.
};

plan::Estimate add_up(const plan::Program& program, const Tally& tally) {
  plan::Estimate total;
  for (const auto& [task, runs] : tally.runs) {
    const plan::Estimate& step = program.routines[program.tasks[task].routine].estimate;
    total.seconds += runs * step.seconds;
    total.floor += runs * step.floor;
  }
  return total;
}

Tally tally_block(const plan::Program& program, int block);

Tally tally_segment(const plan::Segment& segment) {
  Tally tally;
  for (int task = segment.first_task; task < segment.end_task; ++task) tally.runs[task] = 1;
  return tally;
}

Tally tally_loop(const plan::Program& program, const plan::Command& loop) {
  Tally body = tally_block(program, loop.parts[0]);
  const bool is_counted = !loop.stops_early && follows_from_input_shapes(program, loop.sizes[0]);
  const int64_t trips = is_counted ? std::max<int64_t>(optimum(loop.sizes[0]), 0) : 1;
  double launches = 0;
  for (auto& entry : body.runs) launches += entry.second *= static_cast<double>(trips);
  body.loops = {
      {launches * plan::kLaunchSeconds,
       format("the loop from {} makes {:.0f} launches, which take an estimated {}",
              quote(loop.origin), launches, seconds_text(launches * plan::kLaunchSeconds))}};
  return body;
}

Tally tally_block(const plan::Program& program, int block) {
  using Kind = plan::Command::Kind;
  Tally total;
  for (const plan::Command& command : program.script.blocks[block].commands) {
    Tally part;
    if (command.kind == Kind::run) part = tally_segment(program.segments[command.parts[0]]);
    if (command.kind == Kind::loop) part = tally_loop(program, command);
    if (command.kind == Kind::branch) {
      part = std::ranges::max(
          transformed(command.parts, [&](int side) { return tally_block(program, side); }), {},
          [&](const Tally& side) { return add_up(program, side).seconds; });
    }
    total.runs.merge(part.runs);
    total.loops = concatenated(std::move(total.loops), part.loops);
  }
  return total;
}

Tally tally_run(const plan::Program& program) {
  return program.script.empty() ? tally_segment(program.segments[0])
                                : tally_block(program, length(program.script.blocks) - 1);
}

/// Steps that share a routine are one cliff.
std::vector<Cliff> slow_steps(const plan::Program& program, const Tally& tally) {
  std::map<int, std::vector<int>> tasks_by_routine;
  for (const auto& entry : tally.runs)
    tasks_by_routine[program.tasks[entry.first].routine].push_back(entry.first);
  std::vector<Cliff> cliffs;
  for (const auto& [number, tasks] : tasks_by_routine) {
    const plan::Routine& routine = program.routines[number];
    if (routine.estimate.seconds <= kCliffRatio * routine.estimate.floor ||
        !follows_from_input_shapes(program, routine.work))
      continue;
    double runs = 0;
    for (const int task : tasks) runs += tally.runs.at(task);
    const plan::Task& first = program.tasks[tasks[0]];
    std::vector<std::string> lines = describe_kernels(routine);
    if (!first.origins.empty())
      lines.insert(lines.begin(), "from " + join(transformed(first.origins, quote), " "));
    cliffs.push_back({runs * (routine.estimate.seconds - routine.estimate.floor),
                      format("step {} ({}){} takes {}\n  {}", tasks[0], first.operations,
                             tasks.size() > 1 ? format(", like {} more,", tasks.size() - 1) : "",
                             describe_estimate(routine.estimate), join(lines, "\n  "))});
  }
  return cliffs;
}

}  // namespace

plan::Estimate estimate_run(const plan::Program& program) {
  return add_up(program, tally_run(program));
}

std::string describe_estimate(const plan::Estimate& estimate) {
  return format("an estimated {}, with a floor of {}", seconds_text(estimate.seconds),
                seconds_text(estimate.floor));
}

void warn_of_cliffs(const plan::Program& program, std::string_view architecture) {
  const Tally tally = tally_run(program);
  const double run = add_up(program, tally).seconds;
  std::vector<Cliff> cliffs = slow_steps(program, tally);
  for (const Cliff& loop : tally.loops) {
    if (architecture != "cpu" && loop.lost_seconds >= kLeastLoopSeconds) cliffs.push_back(loop);
  }
  double lost = 0;
  for (const Cliff& cliff : cliffs) lost += cliff.lost_seconds;
  if (run == 0 || lost < std::max(kLeastLostSeconds, kLeastLostShare * run)) return;

  std::ranges::stable_sort(cliffs, std::greater<>(), &Cliff::lost_seconds);
  for (const Cliff& cliff : sublist(cliffs, 0, std::min(length(cliffs), kMostWarnings))) {
    if (cliff.lost_seconds < cliffs[0].lost_seconds / 10) break;
    log(Severity::warning, "a performance cliff on {} may cost {:.0f}% of the run: {}",
        architecture, 100 * cliff.lost_seconds / run, cliff.description);
  }
}

}  // namespace taut::builder

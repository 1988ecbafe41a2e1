#include "tools/timing/profile.h"

#include "tools/console.h"

namespace taut::tools {
namespace {

/// Steps, added up.
struct Sum {
  const TimedStep* last = nullptr;
  int count = 0;
  double milliseconds = 0, floor = 0;

  void add(const TimedStep& step, const Roofline& roofline) {
    *this = {&step, count + 1, milliseconds + step.milliseconds, floor + roofline.floor_of(step)};
  }
};

std::string columns(const Sum& sum, const Sum& total) {
  return format("{:5.1f}% {:11.2f} {:11.2f} {:7.0f}%", 100 * sum.milliseconds / total.milliseconds,
                1e3 * sum.milliseconds, 1e3 * sum.floor, 100 * sum.floor / sum.milliseconds);
}

void say_heading(std::string_view first, std::string_view last) {
  say("{:>5} {:>6} {:>11} {:>11} {:>8}  {}", first, "share", "us", "us floor", "roofline", last);
}

std::string title(const TimedStep& step) {
  return format("{} -> {} in {}: {}", step.task->operations, step.result, step.precision,
                step.variant->name);
}

template <class Key>
std::vector<Sum> largest_gap_first(const std::map<Key, Sum>& sums) {
  auto sorted = transformed(sums, [](const auto& entry) { return entry.second; });
  std::ranges::sort(sorted, {}, [](const Sum& sum) { return sum.floor - sum.milliseconds; });
  return sorted;
}

}  // namespace

void print_profile(const std::vector<TimedStep>& steps, const Roofline& roofline) {
  if (steps.empty()) return say("No step runs for these inputs, so there is no profile.\n");
  Sum total;
  std::map<std::string, Sum> types;
  std::map<std::string, std::map<int, Sum>> routines;
  for (const TimedStep& step : steps) {
    total.add(step, roofline);
    types[operator_type(*step.task)].add(step, roofline);
    routines[operator_type(*step.task)][step.task->routine].add(step, roofline);
  }

  say_heading("step", "what, in which precision, by which kernel");
  for (const TimedStep& step : steps) {
    Sum alone;
    alone.add(step, roofline);
    say("{:5} {}  {}", step.number, columns(alone, total), title(step));
    if (!step.task->origins.empty())
      say("{:49}from {}", "", join(transformed(step.task->origins, quote), " "));
  }
  say("");
  say_heading("count", "operator type, and its distinct steps");
  for (const Sum& type : largest_gap_first(types)) {
    const std::string name = operator_type(*type.last->task);
    say("{:5} {}  {}", type.count, columns(type, total), name);
    for (const Sum& routine : largest_gap_first(routines[name]))
      say("{:5} {}    {}", routine.count, columns(routine, total), title(*routine.last));
  }
  say("\nThe steps add up to {:.4g} ms, with their operands in the cache where they fit.",
      total.milliseconds);
  say("Their floors add up to {:.4g} ms, at the {:.4g} TFLOP/s and {:.4g} GB/s measured here.",
      total.floor, 2e-9 * roofline.multiplications, 1e-6 * roofline.bytes);
}

Json to_json(const TimedStep& step, const Roofline& roofline) {
  Json declined = Json::object();
  for (const auto& [family, reason] : step.variant->declined) declined[family] = reason;
  return {{"step", step.number},
          {"type", operator_type(*step.task)},
          {"operations", step.task->operations},
          {"shape", step.result},
          {"nodes", step.task->origins},
          {"kernel", step.variant->name},
          {"family", step.variant->family},
          {"declined", declined},
          {"precision", step.precision},
          {"ms", step.milliseconds},
          {"floor_ms", roofline.floor_of(step)},
          {"flops", 2 * step.multiplications},
          {"bytes", step.bytes}};
}

}  // namespace taut::tools

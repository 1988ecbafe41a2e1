#include "builder/tuning/tuning_task.h"

#include <cmath>

namespace taut::builder {
namespace {

plan::Estimate estimate_at_optimum(const TuningTask& task, const Target& target, Dim work) {
  const auto nearest = std::ranges::min_element(task.samples, {}, [&](const ShapeSample& sample) {
    return std::abs(evaluate(work, sample.problem.sizes) - optimum(work));
  });
  return target.estimate(nearest->problem, nearest->finalists[0]);
}

}  // namespace

bool is_slower_than_links(const TuningTask& task) {
  constexpr double kWorstRatio = 1.15;
  double product = 1;
  for (const ShapeSample& sample : task.samples) {
    const double ratio =
        sample.links_milliseconds > 0 ? sample.milliseconds / sample.links_milliseconds : 1;
    if (sample.finalists.empty() || ratio > kWorstRatio) return true;
    product *= ratio;
  }
  return product > 1;
}

void fill_routine(const TuningTask& task, const Target& target, plan::Routine& routine) {
  routine = {.work = routine.work, .fusion = routine.fusion};
  std::vector<std::string> encoded;
  for (const std::vector<int>& samples : task.samples_of_profile) {
    std::vector<plan::ShapeBucket>& buckets = routine.buckets.emplace_back();
    double previous_work = 0;
    for (const int number : samples) {
      const ShapeSample& sample = task.samples[number];
      const int variant = find_or_add(encoded, to_bytes(sample.finalists[0]));
      if (variant == length(routine.variants))
        routine.variants.emplace_back(sample.finalists[0]).declined = sample.declined;
      const auto work = static_cast<double>(evaluate(routine.work, sample.problem.sizes));
      if (buckets.empty() || buckets.back().variant != variant) {
        if (!buckets.empty())
          buckets.back().most_work = std::llround(std::sqrt(previous_work * work));
        buckets.push_back({variant});
      }
      previous_work = work;
    }
  }
  // Each variant is valid for all sizes, so one sample's fallbacks serve the others too.
  for (const ShapeSample& sample : task.samples) {
    if (!routine.fallbacks.empty()) break;
    for (const plan::Variant& fallback : sample.fallbacks) {
      routine.fallbacks.push_back(length(routine.variants));
      routine.variants.push_back(fallback);
    }
  }
  routine.estimate = estimate_at_optimum(task, target, routine.work);
}

}  // namespace taut::builder

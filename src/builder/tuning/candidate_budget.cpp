#include "builder/tuning/candidate_budget.h"

#include <set>

namespace taut::builder {

void keep_promising(const std::vector<CandidateList>& lists, CandidateBudget budget) {
  // Measured on whole models: a family's second candidate gains about 3% over its first, its third
  // about 1% more, and so on.
  constexpr double kDecay = 3;
  std::vector<std::pair<double, const Candidate*>> optional;
  int count = 0;
  for (const auto& [candidates, seconds] : lists) {
    count += length(*candidates);
    std::string_view family;
    double gain = 0;
    for (const Candidate& candidate : *candidates) {
      if (std::exchange(family, candidate.family) != candidate.family) {
        gain = seconds;
      } else if (!candidate.is_reference) {
        optional.emplace_back(gain /= kDecay, &candidate);
      }
    }
  }
  std::ranges::stable_sort(optional, std::greater<>(), [](const auto& own) { return own.first; });
  const int required = count - length(optional);
  std::set<const Candidate*> dropped;
  for (int i = std::clamp(budget.total - required, budget.fewest, budget.most);
       i < length(optional); ++i)
    dropped.insert(optional[i].second);
  for (const CandidateList& list : lists) {
    Candidates kept;
    for (const Candidate& candidate : *list.candidates) {
      if (!dropped.contains(&candidate)) kept.push_back(candidate);
    }
    *list.candidates = std::move(kept);
  }
}

void limit_candidates(std::vector<TuningTask>& tasks, const Target& target) {
  constexpr CandidateBudget kBudget{.total = 480, .fewest = 100, .most = 200};
  std::vector<Bindings> sizes;
  std::vector<std::vector<CandidateList>> runs;
  for (TuningTask& task : tasks) {
    for (ShapeSample& sample : task.samples) {
      if (!sample.is_timed) continue;
      const int run = find_or_add(sizes, sample.problem.sizes);
      runs.resize(sizes.size());
      runs[run].push_back(
          {&sample.candidates, task.uses * target.estimate(sample.problem, {}).floor});
    }
  }
  for (const std::vector<CandidateList>& run : runs) keep_promising(run, kBudget);
  for (TuningTask& task : tasks) {
    for (ShapeSample& sample : task.samples) sample.made.resize(sample.candidates.size());
  }
}

}  // namespace taut::builder

#include "builder/tuning/compilation.h"

#include <chrono>
#include <map>

#include "base/log.h"
#include "base/parallel.h"
#include "builder/tuning/candidate_budget.h"
#include "builder/tuning/plugins.h"
#include "codegen/lower.h"
#include "plan/collective_step.h"

namespace taut::builder {
namespace {

CandidateSet find_candidates(const Problem& problem, const Target& target, DeviceKind kind,
                             int64_t workspace_limit) {
  CandidateSet found;
  const ir::Value anchor = codegen::find_anchor(problem.fusion);
  if (const auto* collective = anchor.as<ir::op::Collective>()) {
    OperandStaging staging = target.make_staging(problem);
    const plan::CollectiveStep only{*collective, anchor.element(), anchor.size(1),
                                    staging.stage(anchor.operand())};
    const char* name = kind == DeviceKind::cuda ? "NCCL" : "MPI";
    const auto make = [=] { return staging.before({name, {plan::make_step(only)}}); };
    found.add("collective", Candidates{{make}});
    return found;
  }
  if (!ir::is_any<ir::op::Custom>(anchor)) return target.find_candidates(problem);
  found.add("plugin",
            plugin_candidates(problem, target.make_staging(problem), kind, workspace_limit));
  return found;
}

std::optional<plan::Variant> make_launchable(const Candidate& candidate, const Target& target) {
  std::optional<plan::Variant> variant = candidate.make();
  const auto reason = variant ? target.why_cannot_launch(*variant) : std::nullopt;
  if (!reason) return variant;
  log(Severity::verbose, "kernel {} is not used: {}", quote(variant->name), *reason);
  return std::nullopt;
}

void make_first_candidate(ShapeSample& sample, const Target& target) {
  bool has_winner = false;
  for (std::size_t i = 0; i < sample.candidates.size(); ++i) {
    std::optional<plan::Variant> variant = make_launchable(sample.candidates[i], target);
    if (!variant) continue;
    const bool is_last = !sample.candidates[i].needs_fallback && target.is_portable(*variant);
    if (std::exchange(has_winner, true)) {
      sample.fallbacks.push_back(*std::move(variant));
    } else {
      sample.made[i] = std::move(variant);
    }
    if (is_last) return;
  }
}

/// A family whose candidates all failed to build, as a library's may, has declined after all.
void note_unbuilt_families(ShapeSample& sample) {
  std::vector<std::string_view> settled;
  for (std::size_t i = 0; i < sample.made.size(); ++i) {
    if (sample.made[i]) settled.push_back(sample.candidates[i].family);
  }
  for (const Candidate& candidate : sample.candidates) {
    if (contains(settled, candidate.family)) continue;
    settled.push_back(candidate.family);
    sample.declined.push_back(
        {std::string(candidate.family), "none of its candidates could be built for these sizes"});
  }
}

}  // namespace

void compile_candidates(std::vector<TuningTask>& tasks, const Target& target, DeviceKind kind,
                        const BuilderConfig& config, ProgressReporter& progress) {
  const int64_t workspace_limit = config.workspace_limit.value_or(kUnbounded);
  std::vector<ShapeSample*> samples;
  for (TuningTask& task : tasks) {
    for (ShapeSample& sample : task.samples) samples.push_back(&sample);
  }
  progress.begin("compiling", length(samples));
  parallel_each(length(samples), [&](int64_t i) {
    ShapeSample& sample = *samples[i];
    CandidateSet found = find_candidates(sample.problem, target, kind, workspace_limit);
    sample.candidates = std::move(found.candidates);
    sample.declined = std::move(found.declined);
    sample.made.resize(sample.candidates.size());
    if (!sample.is_timed) make_first_candidate(sample, target);
    progress.advance();
  });
  std::erase_if(samples, [](const ShapeSample* sample) { return !sample->is_timed; });
  if (samples.empty()) return;
  if (config.effort != Effort::thorough) limit_candidates(tasks, target);

  std::vector<std::pair<ShapeSample*, int>> jobs;
  for (ShapeSample* sample : samples) {
    for (int i = 0; i < length(sample->candidates); ++i) jobs.emplace_back(sample, i);
  }
  // Neighbours often share a kernel, and would wait for each other's compilation of it.
  std::ranges::stable_sort(jobs, {}, &std::pair<ShapeSample*, int>::second);
  progress.begin("compiling", length(jobs));
  std::vector<std::chrono::duration<double>> times(jobs.size());
  parallel_each(length(jobs), [&](int64_t i) {
    const auto [sample, candidate] = jobs[i];
    const auto start = std::chrono::steady_clock::now();
    sample->made[candidate] = make_launchable(sample->candidates[candidate], target);
    times[i] = std::chrono::steady_clock::now() - start;
    progress.advance();
  });
  std::map<std::string_view, double> seconds;
  for (int i = 0; const auto& [sample, candidate] : jobs)
    seconds[sample->candidates[candidate].family] += times[i++].count();
  for (const auto& [family, total] : seconds)
    log(Severity::verbose, "the candidates of {} took {:.2f} s of all threads", family, total);
  for (ShapeSample* sample : samples) note_unbuilt_families(*sample);
}

}  // namespace taut::builder

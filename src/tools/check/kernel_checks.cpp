#include "tools/check/kernel_checks.h"

#include <deque>
#include <set>

#include "base/parallel.h"
#include "base/tensor.h"
#include "builder/chains.h"
#include "builder/pipeline.h"
#include "builder/tuning/candidate_timing.h"
#include "builder/tuning/trial.h"
#include "builder/tuning/trial_reference.h"
#include "builder/tuning/tuner.h"
#include "codegen/lower.h"
#include "ir/match.h"
#include "tools/check/probes.h"

namespace taut::tools {
namespace {

/// A few units of rounding in the narrowest type that is involved.
double allowed_error(Precision precision, DataType result) {
  if (!is_float(result) && !is_quantized(result)) return 0;
  if (precision == Precision::bf16 || precision == Precision::fp8 || is_quantized(result))
    return 1e-2;
  return precision == Precision::fp32 ? 1e-5 : 3e-3;
}

/// A fusion, with the reference's operands and results as they lie in memory.
struct CheckedFusion {
  const builder::Target& target;
  Precision precision;
  builder::Problem problem;
  std::vector<Tensor> operands = {}, results = {};
};

struct FamilyJob {
  const CheckedFusion& fusion;
  std::string_view family;
  builder::Candidates candidates;
  std::optional<plan::Variant> variant = {};
  std::string failure = {};
};

class KernelChecker {
 public:
  explicit KernelChecker(builder::TargetOptions options) : options_(std::move(options)) {}

  std::vector<FamilyReport> run() {
    for (const std::string_view family : target_for(Precision::fp32).families()) report_of(family);
    for (const Probe& probe : all_probes()) {
      for (const Precision precision : probe.precisions) {
        if (target_for(Precision::fp32).has_precision(precision)) add_probe(probe, precision);
      }
    }
    parallel_each(length(jobs_), [&](int64_t i) { compile(jobs_[i]); });
    for (FamilyJob& job : jobs_) finish(job);
    std::ranges::sort(reports_, {}, &FamilyReport::family);
    return reports_;
  }

 private:
  const builder::Target& target_for(Precision precision) {
    auto& target = targets_[precision];
    builder::TargetOptions options = options_;
    options.precision = precision;
    if (!target) target = builder::open_target(options);
    return *target;
  }

  FamilyReport& report_of(std::string_view family) {
    const auto found = std::ranges::find(reports_, family, &FamilyReport::family);
    if (found != reports_.end()) return *found;
    return reports_.emplace_back(FamilyReport{std::string(family)});
  }

  void add_probe(const Probe& probe, Precision precision) {
    const builder::Target& target = target_for(precision);
    const auto graph = optimize_probe(probe, precision);
    for (const auto& node : graph->nodes()) {
      // Its decomposition may be a loop, and has no kernel that the other probes lack.
      if (ir::is_opaque_composite(node->result()) && !target.keeps(node->result())) return;
    }
    const ir::Graph& fused = *graphs_.emplace_back(builder::specialize(*graph, target, precision));
    add_fusions(fused, target, precision);
    if (const auto chains = find_chains(fused, target); !chains.empty())
      add_fusions(*graphs_.emplace_back(builder::join_chains(fused, chains)), target, precision);
  }

  void add_fusions(const ir::Graph& fused, const builder::Target& target, Precision precision) {
    for (const auto& [node, operands, results] :
         builder::evaluate_fusions(fused, transformed(fused.inputs(), probe_input))) {
      add_jobs(fusions_.emplace_back(
          CheckedFusion{target, precision, builder::make_problem(*node, {}), operands, results}));
    }
  }

  /// A family is checked once for each precision and kind of anchor, and a reference kernel once.
  void add_jobs(const CheckedFusion& fusion) {
    const builder::CandidateSet set = fusion.target.find_candidates(fusion.problem);
    for (const auto& [family, reason] : set.declined) {
      // In fp32, many families would only say that they need tensor cores.
      if (report_of(family).declined.empty() || fusion.precision == Precision::fp16)
        report_of(family).declined = reason;
    }
    const ir::Value anchor = codegen::find_anchor(fusion.problem.fusion);
    const std::string kind =
        format("{} {}", fusion.precision, anchor ? ir::name(anchor.node().op) : "");
    for (const std::string_view family : set.families()) {
      builder::Candidates own = set.candidates;
      std::erase_if(own, [&](const builder::Candidate& one) { return one.family != family; });
      if (covered_.emplace(family, own[0].is_reference ? "" : kind).second)
        jobs_.push_back({fusion, family, std::move(own)});
    }
  }

  static void compile(FamilyJob& job) {
    try {
      for (const builder::Candidate& candidate : job.candidates) {
        job.variant = candidate.make();
        if (!job.variant) continue;
        job.failure = job.fusion.target.why_cannot_launch(*job.variant).value_or("");
        return;
      }
    } catch (const Error& error) {
      job.failure = error.what();
    }
  }

  void finish(FamilyJob& job) {
    FamilyReport& report = report_of(job.family);
    if (!job.variant && job.failure.empty()) {
      report.declined = "none of its candidates could be built";
      return;
    }
    ++report.checked;
    find_or_add(report.precisions, job.fusion.precision);
    try {
      if (options_.backend != nullptr && job.failure.empty()) job.failure = compare(job, report);
    } catch (const Error& error) {
      job.failure = error.what();
    }
    if (job.failure.empty()) return;
    report.failures.push_back(format(
        "{} in {}{}: {}", builder::operations_of(job.fusion.problem.fusion), job.fusion.precision,
        job.variant ? " by " + quote(job.variant->name) : "", job.failure));
  }

  /// Says what is wrong, if anything.
  std::string compare(const FamilyJob& job, FamilyReport& report) const {
    const CheckedFusion& fusion = job.fusion;
    builder::Trial trial(*options_.backend, fusion.problem, 1, fusion.operands);
    const auto queue = options_.backend->create_queue({});
    const std::vector<Tensor> got = trial.results_of(trial.load(*job.variant), *queue);
    for (int i = 0; i < length(got); ++i) {
      const double error = builder::relative_error(got[i], fusion.results[i]);
      const double allowed = allowed_error(fusion.precision, got[i].type());
      report.largest_error = std::max(report.largest_error, error);
      if (!(error <= allowed))
        return format("result {} has an error of {:.1e}, more than {:.0e}", i, error, allowed);
    }
    return queue->take_fault() == 0 ? "" : "it reports a bad index or an overflow";
  }

  builder::TargetOptions options_;
  std::map<Precision, std::unique_ptr<builder::Target>> targets_;
  std::vector<std::unique_ptr<ir::Graph>> graphs_;
  std::deque<CheckedFusion> fusions_;
  std::set<std::pair<std::string_view, std::string>> covered_;
  std::vector<FamilyJob> jobs_;
  std::vector<FamilyReport> reports_;
};

}  // namespace

std::vector<FamilyReport> check_kernels(const builder::TargetOptions& options) {
  return KernelChecker(options).run();
}

}  // namespace taut::tools

// A model or a plan beside its baseline.
#pragma once

#include <set>

#include "tools/accuracy/baseline.h"
#include "tools/accuracy/difference.h"

namespace taut::tools {

struct Finding {
  std::string tensor;
  Difference difference;
  int step = -1;                     ///< That stores it, if it was watched.
  std::string node = {}, type = {};  ///< That computes it, if the model is at hand.
};

using Findings = std::vector<Finding>;

bool agree(const Findings& findings);
bool is_finite(const Findings& findings);

class Comparison {
 public:
  explicit Comparison(const Options& options);
  Comparison(const Comparison&) = delete;
  Comparison& operator=(const Comparison&) = delete;
  ~Comparison() = default;

  /// With the device and the tolerances settled.
  const Options& options() const { return options_; }
  const Subject& subject() const { return subject_; }
  const Workload& workload() const { return workload_; }
  const std::string& baseline_title() const { return baseline_->title; }

  /// All of the baseline's tensors that have been asked for, now or before, and that it has.
  const NamedTensors& expected(const std::vector<std::string>& names);

  // These two take the comparison's own workload, or another build of it.
  Findings compare_outputs(const Workload& workload);
  /// The tensors that the plan stores, in the order of the model's nodes. No kernel changes.
  Findings compare_layers(const Workload& workload);

 private:
  Options options_;
  Subject subject_;
  Workload workload_;
  std::unique_ptr<Baseline> baseline_;
  std::set<std::string> asked_;
  NamedTensors expected_;
};

}  // namespace taut::tools

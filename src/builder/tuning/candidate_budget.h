// Compiling takes most of a build, so a model with many distinct fusions cannot try every
// candidate of each.
#pragma once

#include "builder/tuning/tuning_task.h"

namespace taut::builder {

/// One fusion's candidates, the likeliest of each family first.
struct CandidateList {
  Candidates* candidates;
  double seconds;  ///< What all its uses take at least.
};

struct CandidateBudget {
  int total;         ///< Of all candidates.
  int fewest, most;  ///< Of those that may be dropped. These bounds come before the total.
};

/// Keeps the first candidate of each family, the references, and as many others as the budget
/// allows: those that promise to save the most time.
void keep_promising(const std::vector<CandidateList>& lists, CandidateBudget budget);

/// Applies that to the timed samples of each set of sizes.
void limit_candidates(std::vector<TuningTask>& tasks, const Target& target);

}  // namespace taut::builder

// Runs the likeliest candidate of each kernel family against the reference evaluator.
#pragma once

#include "builder/target.h"

namespace taut::tools {

struct FamilyReport {
  std::string family;
  std::vector<Precision> precisions = {};
  int checked = 0;            ///< How many of its candidates.
  double largest_error = 0;   ///< Relative, over a whole result.
  std::string declined = {};  ///< Its first reason for declining a fusion.
  std::vector<std::string> failures = {};
};

/// Without a back end, the kernels are only compiled and held to the architecture's limits.
std::vector<FamilyReport> check_kernels(const builder::TargetOptions& options);

}  // namespace taut::tools

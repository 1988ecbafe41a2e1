// What a model or a plan is compared against.
#pragma once

#include "tools/subject.h"

namespace taut::tools {

struct Baseline {
  std::string title;
  /// Those of the named tensors that it can give, and perhaps others.
  std::function<NamedTensors(const std::vector<std::string>& names)> tensors;
  double usual_error = 0;  ///< Its own, once it has run.
};

/// It runs on the workload's inputs, and keeps references to its arguments.
std::unique_ptr<Baseline> open_baseline(const Options& options, const Subject& subject,
                                        const Workload& workload);

}  // namespace taut::tools

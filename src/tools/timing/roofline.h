#pragma once

#include "tools/timing/steps.h"

namespace taut::tools {

/// What the device does in a millisecond, on a large matmul and on a large copy.
struct Roofline {
  double multiplications = 0, bytes = 0;

  /// The least milliseconds that the step could take at those rates.
  double floor_of(const TimedStep& step) const {
    return std::max(step.multiplications / multiplications, step.bytes / bytes);
  }
};

/// The matmul is in the precision of the workload's plan.
Roofline measure_roofline(const Workload& workload, const BuildOptions& options);

}  // namespace taut::tools

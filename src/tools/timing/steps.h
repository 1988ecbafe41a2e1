// The time of each step of a plan.
#pragma once

#include "tensorrt/layers.h"
#include "tools/timing/bound_run.h"

namespace taut::tools {

struct TimedStep {
  int number = 0;
  const plan::Task* task = nullptr;
  const plan::Variant* variant = nullptr;  ///< The kernel that ran.
  std::string result;                      ///< Its shape.
  std::string precision;
  /// In one run: the steps of a loop take the sum of their trips.
  double milliseconds = 0, multiplications = 0, bytes = 0;
};

using tensorrt::nodes_text;
using tensorrt::operator_type;

/// Each step is repeated by itself, so that its launch is hidden and its operands may be in the
/// cache. Those of a plan that needs the host along the way are timed within runs instead.
std::vector<TimedStep> time_steps(BoundRun& run, Precision precision);

struct StepSamples {
  std::string kernel;
  std::vector<double> milliseconds;  ///< For each time that it ran.
};

/// By step number, from whole runs in which the steps are launched one at a time.
std::map<int, StepSamples> sample_steps(BoundRun& run, int runs);

}  // namespace taut::tools

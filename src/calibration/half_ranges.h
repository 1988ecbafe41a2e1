// What real inputs show of whether float16 can hold a graph's values.
#pragma once

#include "builder/progress.h"
#include "ir/graph.h"

namespace taut::calibration {

/// Runs the calibration data, marks the values that are too large or too small to stay in float32,
/// and says what it did. It does not look inside branches and loops.
std::vector<std::string> keep_observed_wide(ir::Graph& graph, Device device,
                                            const BuilderConfig& config,
                                            builder::ProgressReporter& progress);

}  // namespace taut::calibration

// What makes a plan of 8 bits from a graph of floats.
#pragma once

#include "builder/progress.h"
#include "ir/graph.h"

namespace taut::calibration {

/// Throws on options that contradict each other.
void check_options(const BuilderConfig& config);

/// Inserts quantize and dequantize nodes, from data or from a cache, and says what it did. Data is
/// run on the device, or on the CPU for a build that has none.
std::vector<std::string> calibrate(ir::Graph& graph, Device device, const BuilderConfig& config,
                                   builder::ProgressReporter& progress);

}  // namespace taut::calibration

// Small graphs that between them reach every kernel family.
#pragma once

#include <taut/config.h>

#include "ir/graph.h"

namespace taut::tools {

struct Probe {
  std::string_view graph;  ///< In the text form, with fixed shapes. Its weights are #0, #1, ...
  std::vector<Precision> precisions;
  std::vector<Shape> weights = {};
  std::optional<DataType> weight_type = {};
};

const std::vector<Probe>& all_probes();

/// With random weights, after the portable passes. In 8 bits, it is calibrated on `probe_input`.
std::unique_ptr<ir::Graph> optimize_probe(const Probe& probe, Precision precision);
/// Random, and the same each time.
Tensor probe_input(ir::Value input);

}  // namespace taut::tools

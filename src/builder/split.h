#pragma once

#include "ir/graph.h"
#include "plan/program.h"

namespace taut::builder {

/// A graph as straight-line segments of kernels, and what the host does between them.
struct Split {
  std::vector<std::unique_ptr<ir::Graph>> segments;
  plan::Script script;
  std::vector<plan::Port> inputs, outputs;
  std::vector<Guard> guards;  ///< Those that the inputs' shapes alone decide.
  std::vector<plan::State> states = {};
  plan::DeviceSizes device_sizes = {};
};

/// A graph that needs nothing from the host gives one segment and no script.
Split split_into_segments(std::unique_ptr<ir::Graph> graph);

}  // namespace taut::builder

// Keeping the sizes that follow from data on the device, so that the host never waits for one.
#pragma once

#include "passes/passes.h"

namespace taut::passes {

struct BoundOptions {
  /// In all padded tensors together, at the optimum sizes. Beyond that, padding costs more than
  /// waiting for the sizes does.
  int64_t most_elements = 0;
  /// Whether float32 tensors might be stored in float16, where their padding could overflow.
  bool may_narrow = false;
  std::vector<int> state_outputs = {};  ///< The host must know their shapes before the run.
};

/// A graph whose tensors are padded to the bounds of their sizes.
struct BoundedGraph {
  /// An output whose shape has a device size is flat, and starts with its dense contents. If there
  /// is one, the values of those sizes follow the outputs.
  std::unique_ptr<Graph> graph;
  std::vector<plan::Port> outputs;  ///< With their exact shapes.
  plan::DeviceSizes device_sizes;
};

/// Makes every size that follows from data a device size. Padding reaches no result, no reduction
/// and no fault report. There is no result if the graph has no such size, or if one has no usable
/// bound, is the subject of a guard, or reaches an operation that cannot ignore padding.
std::optional<BoundedGraph> pad_to_bounds(const Graph& graph, const BoundOptions& options);

}  // namespace taut::passes

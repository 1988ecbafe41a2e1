#pragma once

#include "ir/graph.h"

namespace taut::builder {

/// The sizes to tune a graph at, from the smallest up: its optimum, and a ladder of about fourfold
/// steps from there towards its minimum and its maximum. Those that break a guard are left out.
std::vector<Bindings> sample_sizes(const Dims& symbols, const std::vector<Guard>& guards);

/// Every symbol of the inputs at its optimum.
Bindings optimum_sizes(const ir::Graph& graph);
Bindings optimum_sizes(const Dims& symbols);

}  // namespace taut::builder

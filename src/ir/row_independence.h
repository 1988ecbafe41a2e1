// Proves that requests may be joined along axis 0, by following that axis through the graph.
#pragma once

#include "ir/graph.h"

namespace taut::ir {

/// Returns only if a run of up to `max_rows` rows gives each row of each output what a run of that
/// row alone would, rounding apart. The inputs that start with a dynamic size hold the rows, and
/// none is empty. Otherwise it throws `unsupported`, and names the node at which the proof fails.
void check_row_independence(const Graph& graph, int64_t max_rows);

}  // namespace taut::ir

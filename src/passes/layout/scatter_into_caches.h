#pragma once

#include <taut/config.h>

#include "ir/graph.h"

namespace taut::passes {

/// Makes a scatter of each cache update that gives a state's output.
void scatter_into_caches(ir::Graph& graph, const std::vector<State>& states);

}  // namespace taut::passes

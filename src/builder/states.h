#pragma once

#include <taut/config.h>

#include "ir/graph.h"
#include "plan/program.h"

namespace taut::builder {

/// Throws unless each output can live in its input's memory. States whose lengths are always equal
/// share a symbol for their spare room, and so their kernels.
std::vector<plan::State> find_states(const ir::Graph& graph, const std::vector<State>& states);

}  // namespace taut::builder

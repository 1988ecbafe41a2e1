#pragma once

#include <taut/config.h>

#include "builder/split.h"

namespace taut::builder {

/// Throws unless each output can live in its input's memory. States whose lengths are always equal
/// share a symbol for their spare room, and so their kernels.
std::vector<plan::State> find_states(const ir::Graph& graph, const std::vector<State>& states);

/// For each segment, the states that its kernels update in place, numbered as its own inputs and
/// outputs. With no script that is all. In a script it is those that grow, if one segment that
/// always runs is their only reader and writer; the script then returns their inputs. The runtime
/// copies the others.
std::vector<std::vector<plan::State>> assign_states_to_segments(Split& split);

}  // namespace taut::builder

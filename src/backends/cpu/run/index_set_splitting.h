// Index-set splitting. A concatenation or a pad tests at each point which of its parts it is in.
// Cut at those borders, each piece of the domain needs no tests, and reads only its own part.
#pragma once

#include "loop/nest.h"

namespace taut::cpu {

/// Nests that together do what `nest` does at these sizes.
std::vector<loop::Nest> split_index_set(const loop::Nest& nest, const Bindings& sizes);

}  // namespace taut::cpu

#pragma once

#include "ir/graph.h"

namespace taut::ir {

/// Whether it follows from constants and sizes, in a few dozen nodes at most.
bool is_made_of_constants(Value value);

}  // namespace taut::ir

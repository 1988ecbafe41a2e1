#pragma once

#include "ir/graph.h"

namespace taut::ir {

/// Spells out a composite in primitives, which is its definition. Null for a primitive.
Value decompose(Value composite);

}  // namespace taut::ir

#pragma once

#include "ir/graph.h"

namespace taut::ir {

/// Spells out a composite in primitives, which is its definition. Null for a primitive.
Value decompose(Value composite);

/// Keys or values with each of their heads repeated, so that they have as many as the queries.
Value repeat_heads(Value x, Dim heads);

}  // namespace taut::ir

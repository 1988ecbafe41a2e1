// Integer tensors whose elements follow from their positions, so that a kernel needs no load for
// them.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace taut::ir {

/// Each element as an expression of `index_variables(value.shape())`, if the value is a little
/// int64 arithmetic on iotas, evenly spaced constants and scalars.
std::optional<Dim> as_index_expression(Value value);

}  // namespace taut::ir

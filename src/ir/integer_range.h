// Interval analysis of the int64 tensors that serve as indices.
#pragma once

#include "ir/graph.h"

namespace taut::ir {

/// Bounds on every element, as sizes. One that is missing is not known.
struct IntegerRange {
  std::optional<Dim> low = {}, high = {};
};

/// It holds for any inputs and any refit. `resolve` is applied to each size of the graph.
IntegerRange integer_range(Value value, const std::function<Dim(Dim)>& resolve);

}  // namespace taut::ir

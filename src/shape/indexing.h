// Positions in tensors, as expressions.
#pragma once

#include "shape/dim.h"

namespace taut {

/// One loop variable for each axis, numbered from `first`.
Dims index_variables(const Dims& shape, int first = 0);

/// The row-major position of `index` in `shape`.
Dim flatten(const Dims& index, const Dims& shape);
Dims unflatten(Dim position, const Dims& shape);

/// Where `index` of shape `from` lands when the elements are reshaped to `to`.
Dims reshape_index(const Dims& index, const Dims& from, const Dims& to);

}  // namespace taut

// Constant tensors of positions, which exporters and constant folding leave in place of formulas.
#pragma once

#include "base/lists.h"
#include "base/tensor.h"

namespace taut::passes {

/// Indices of 32 bits, with size 1 along the axes where they only repeat.
struct IndexTable {
  Shape shape;
  std::vector<int64_t> entries;

  Axes long_axes() const;
  /// The amount that every step along a long axis adds, if there is one.
  std::optional<int64_t> slope(int axis) const;
};

/// Nothing unless the tensor has some integers, which all fit.
std::optional<IndexTable> read_index_table(const Tensor& tensor);

}  // namespace taut::passes

// Where each value holds the rows of a batch, and how each operation moves them.
#pragma once

#include "ir/batch_sizes.h"

namespace taut::ir {

/// How a value follows from those that runs of one row each would give. Its axis `axis` is
/// [outer, rows, inner] merged, and part r of it is the value for row r alone, plus r * `stride`.
/// No other size depends on the number of rows.
struct RowLayout {
  int axis = -1;  ///< -1 if the value is shared: it is the same whatever the rows are.
  Dim outer = 1;
  bool is_repeated = false;  ///< It does not change along the axis, so any `outer` describes it.
  Dim stride = 0;            ///< Only indices have one.

  bool is_shared() const { return axis < 0; }
};

using RowLayouts = std::vector<RowLayout>;

/// The layout that describes all of several values whose rows are on an axis of one size.
RowLayout common_layout(const RowLayouts& layouts);

/// Throws if the shape depends on the number of rows in another way than the layout says.
void check_layout(const RowLayout& layout, const Dims& shape, const BatchSizes& sizes);

/// The layout of a result of an operation without regions. Throws, with the reason, if it has none.
RowLayout follow_rows(Value result, const RowLayouts& operands, const BatchSizes& sizes);

/// Throws the reason as an error, unless the condition holds.
void expect_separate(bool holds, std::string_view reason);

}  // namespace taut::ir

// Views as index functions: which element of an operand each element of a result shows.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace taut::ir {

/// The index into `shape` when a map's operand of that shape is repeated to reach `index`.
Dims repeated_index(const Dims& index, const Dims& shape);

/// The index into the operand of `view`.
Dims operand_index(Value view, const Dims& index);
/// The inverse, for a reshape, a transpose, or a slice with steps of 1. It may lie outside a slice.
Dims result_index(Value view, const Dims& index);

/// The index into `view_base(value)`.
Dims base_index(Value value, Dims index);
/// The element offset of `index` in the buffer of `view_base(value)`.
Dim memory_offset(Value value, const Dims& index);

/// A view that plain strides describe.
struct Strided {
  Dim offset = 0;
  Dims strides = {};  ///< 0 for an axis of size 1.

  TAUT_FIELDS(offset, strides)
};

/// From the element offset of `index`, which is `index_variables` of the view's shape.
std::optional<Strided> as_strided(Dim offset, const Dims& index);
/// How `value`, reshaped to `shape`, lies in the buffer of its base, if strides can say it.
std::optional<Strided> strides_of(Value value, const Dims& shape);
inline std::optional<Strided> strides_of(Value value) { return strides_of(value, value.shape()); }

/// A dot as [batch, M, K] times [batch, K, N]. A right operand that is one matrix gives batch 1.
struct DotSizes {
  Dim batch = 1, m = 1, n = 1, k = 1;

  Dims left() const { return {batch, m, k}; }
  Dims right() const { return {batch, k, n}; }
  Dims result() const { return {batch, m, n}; }

  TAUT_FIELDS(batch, m, n, k)
};

DotSizes dot_sizes(Value dot);

/// The layout in which a contraction or a pool gives its result. Attention puts the heads side by
/// side.
Axes result_order(Value contraction);
/// Whether each filter of the convolution reads the one channel that it writes.
bool is_depthwise(Value conv);
/// Whether it is a small 16-bit convolution over fewer than 8 channels, such as a network's first.
/// A GPU reads its image in any layout, since a copy would take longer than the convolution.
bool is_stem(Value value);

}  // namespace taut::ir

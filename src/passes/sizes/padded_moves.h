// Moving the elements of padded tensors. Such a tensor has the bounds of its exact shape, and its
// contents lie at the start of each axis. The rest is padding, which may hold anything.
#pragma once

#include "passes/sizes/size_table.h"

namespace taut::passes {

struct Padded {
  Value value;
  Dims shape;  ///< The exact one.
};

/// Crops an axis to that extent, or extends it with zeros.
Value fit_axis(Value x, int axis, Dim extent);
/// The same for every axis.
Value fit_shape(Value x, const Dims& extents);
/// If the axis may be empty, it is given one element then, so that position 0 can be read.
Value never_empty(Value x, int axis);

/// Where a tensor of that exact shape has no padding along those axes, as bools that broadcast to
/// it. Null if that is everywhere.
Value find_contents(SizeValues& sizes, const Dims& shape, const Axes& axes);
/// With a scalar in the padding along those axes, or along all.
Value fill_padding(SizeValues& sizes, const Padded& x, const Axes& axes, const Tensor& fill);
Value fill_padding(SizeValues& sizes, const Padded& x, double fill);

// These mean what the operations do, for exact shapes and attributes. Each result is padded.
Value reshape_padded(SizeValues& sizes, const Padded& x, const Dims& shape);
Value broadcast_padded(SizeValues& sizes, const Padded& x, const Dims& shape);
Value slice_padded(SizeValues& sizes, const Padded& x, const op::Slice& exact);
Value pad_padded(SizeValues& sizes, const Padded& x, const op::Pad& exact, Value fill);
Value concat_padded(SizeValues& sizes, const std::vector<Padded>& parts, int axis);

}  // namespace taut::passes

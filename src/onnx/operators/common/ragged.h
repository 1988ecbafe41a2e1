// Splitting and joining along an axis, where the parts' widths are only known when the plan runs.
// The parts are packed: each is row-major, and they lie end to end in one vector.
#pragma once

#include "onnx/import/item.h"

namespace taut::onnx {

/// `widths` is an int64 vector. None is negative, and they add up to the size of the axis.
Item split_ragged(Value whole, int axis, Value widths);
/// The reverse, for a whole of that shape.
Value join_ragged(Value packed, const Dims& shape, int axis, Value widths);

}  // namespace taut::onnx

// Exporters write an assignment to a slice, such as x[:, 2:10] = y, as a scatter. As a
// concatenation it fuses with its neighbours, and keeps their layout and their 16-bit storage.
#pragma once

#include "ir/algorithms.h"

namespace taut::onnx {

/// `data` with `updates` at `indices`, which choose among its leading axes. Null unless they pick a
/// slice that is a good part of it: a scatter writes a small one in place.
ir::Value as_slice_assignment(ir::Value data, const ir::Values& indices, ir::Value updates);

}  // namespace taut::onnx

// Fusions to the loop form. Buffers are numbered as the fusion's operands, then its results.
#pragma once

#include "codegen/anchors.h"
#include "loop/nest.h"

namespace taut::codegen {

/// The whole fusion but for a prologue, with its axes arranged. A dot or a convolution becomes a
/// plain sum, which is slow but always works. It must not hold attention.
loop::Nest lower(const ir::op::Fusion& fusion);

/// What follows the contraction. Its axes are those of the contraction's result, in logical order.
loop::Nest lower_epilogue(const ir::op::Fusion& fusion);
/// The same for what follows a pool, which takes the contraction's place.
loop::Nest lower_after_pool(const ir::op::Fusion& fusion);

/// Computes the element of an anchor's operand that is repeated to `index`, which is written in
/// variables of the caller's. The last instruction is a store of it, to no buffer. A division by a
/// constant becomes a multiplication.
loop::Nest lower_element(ir::Value operand, const Dims& index);

/// Of a dot's packed weights, for the kernels that cannot read them as they are.
loop::Nest lower_unpacking(ir::Value weights);

/// Stores the rows of a dot's left operand into `buffer`, `pitch` elements apart. The last axis,
/// which runs along K, counts as reduced.
loop::Nest lower_rows(ir::Value dot, int buffer, Dim pitch);

/// Stores an anchor's operand into `buffer`. A view keeps its offset and strides there.
loop::Nest lower_copy(ir::Value operand, int buffer);

}  // namespace taut::codegen

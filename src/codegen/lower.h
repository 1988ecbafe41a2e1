// Fusions to the loop form. Buffers are numbered as the fusion's operands, then its results.
#pragma once

#include "ir/graph.h"
#include "loop/nest.h"

namespace taut::codegen {

/// The region's contraction or opaque operation, or null. A back end chooses its kernels by it.
ir::Value find_anchor(const ir::op::Fusion& fusion);
/// The same, if it is a dot, a convolution or attention.
ir::Value find_contraction(const ir::op::Fusion& fusion);
/// The region's window reduction, or null.
ir::Value find_pool(const ir::op::Fusion& fusion);
/// Whether the region reduces over axes or windows.
bool has_reduction(const ir::op::Fusion& fusion);

/// The left operand of a dot, if the fusion computes it rather than reads it. Otherwise null.
ir::Value find_prologue(ir::Value contraction);
/// How many scratch buffers hold operands of the contraction: a prologue, then packed weights.
int operand_scratch_buffers(ir::Value contraction);

/// The buffer that an anchor reads `operand` from. For packed weights or a prologue that is a
/// scratch buffer, which `lower_unpacking` or `lower_rows` fills.
int buffer_of(ir::Value operand);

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

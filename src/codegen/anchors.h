// What a fusion is built around, and the buffers that this anchor reads.
#pragma once

#include "ir/graph.h"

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

}  // namespace taut::codegen

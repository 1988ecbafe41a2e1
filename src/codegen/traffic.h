// The memory traffic that no kernel for a fusion can avoid.
#pragma once

#include "ir/graph.h"

namespace taut::codegen {

/// Each result once, and of each operand what slices and gathers take from it. The
/// expression is exact at `sizes`, where those that it lacks are at their optimum.
Dim least_bytes(const ir::op::Fusion& fusion, const Bindings& sizes);

}  // namespace taut::codegen

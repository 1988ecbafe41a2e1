// The operands of a concatenation that no other kernel can store into it. A kernel whose domain is
// one operand needs no branch to tell which operand an element is from.
#pragma once

#include "passes/fusion/fusion.h"

namespace taut::passes {

/// Parts of one shape share a kernel, in which each thread stores an element of every part.
std::vector<FusionGroup> group_by_shape(const std::vector<Part>& parts);

/// Whether storing a concatenation in parts, with so many kernels of its own, beats one kernel over
/// all of it.
bool gains_from_parts(Value concat, int kernels);

}  // namespace taut::passes

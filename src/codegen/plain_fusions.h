// Fusions that are one operation on one input, as the kernels for chains look for them.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace taut::codegen {

/// What a fusion of one input and one result computes, less the roundings and reshapes after it.
/// Otherwise null.
ir::Value sole_operation(const ir::op::Fusion& fusion);

/// Where an element lies in the fusion's input, if the value only views and widens that.
std::optional<Dim> input_position(ir::Value value, Dims index);

}  // namespace taut::codegen

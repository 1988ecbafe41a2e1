// The plain evaluator. It folds constants, and is the oracle that kernels are tested against.
// Each operation is computed in double or in 64-bit integers, and rounded once to its type.
#pragma once

#include "ir/graph.h"

namespace taut::reference {

using Tensors = std::vector<Tensor>;

/// `sizes` gives a number to each symbol in the operation.
Tensors evaluate(const ir::Op& operation, const Tensors& operands, const Bindings& sizes = {});

/// Takes the symbols' values from the inputs' shapes and from `sizes`, and checks the guards.
Tensors evaluate(const ir::Graph& graph, const Tensors& inputs, Bindings sizes = {});

}  // namespace taut::reference

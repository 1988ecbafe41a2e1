#pragma once

#include "passes/sizes/padded_moves.h"

namespace taut::passes {

/// The padded result of an operation whose operands or attributes have device sizes. `shape` is
/// the result's exact one. It throws `unsupported` if padding could change the result or cause a
/// fault, and for contractions, whose work at the bound may be far more than they need.
Value apply_padded(SizeValues& sizes, const ir::Op& operation, const std::vector<Padded>& operands,
                   const Dims& shape);

}  // namespace taut::passes

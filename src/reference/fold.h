// Computing at build time what does not depend on the inputs' values.
#pragma once

#include "ir/graph.h"

namespace taut::reference {

/// The operation's result on constants and weights. If any is a weight, so is the result.
ir::Op fold(const ir::Op& operation, const std::vector<ir::Op>& constants);

/// A constant equal to `value`, if its operands are constants and it is worth storing: it has at
/// most `most_elements`, and is either small or not much larger than its operands. Otherwise null.
ir::Value fold_constant(ir::Value value, int64_t most_elements = kUnbounded);

/// The same for small integer tensors whose contents are sizes, so that shape arithmetic vanishes.
ir::Value fold_sizes(ir::Value value);

}  // namespace taut::reference

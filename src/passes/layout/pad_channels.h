#pragma once

#include "passes/passes.h"

namespace taut::passes {

/// The elements of an aligned run along K.
int64_t channel_multiple(Value operand);
/// For these types, tensor cores gain more than the padding's copy costs.
bool has_16_or_8_bits(Value operand);

/// Gives spare channels to the images between convolutions, where that spares padded copies.
void pad_channels(Graph& graph);

}  // namespace taut::passes

// Skipping the padding in a batch of sequences.
#pragma once

#include "passes/passes.h"

namespace taut::passes {

/// Whether a target gains by it, for matmuls and attention of a type, and so many multiplications.
using SkipsPadding = std::function<bool(DataType type, double multiplications)>;

/// Where no output depends on the tokens that an attention mask hides, moves the others to the
/// front of one long sequence, for all the layers with that mask. Kernels then stop at the last of
/// them.
void pack_tokens(Graph& graph, const SkipsPadding& skips);

/// Sets an output that has a row for each token to 0 where the attention mask hides the token.
void zero_padded_outputs(Graph& graph);

}  // namespace taut::passes

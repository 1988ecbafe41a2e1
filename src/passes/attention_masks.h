#pragma once

#include "passes/passes.h"

namespace taut::passes {

/// A score this low leaves nothing of any real one, in float32.
constexpr double kHidingScore = -1e9;

struct AttentionMask {
  Value bias;  ///< Null for none.
  bool causal = false;
};

/// Sums `terms`, which have rank 4, into one bias for scores of `queries` by `keys`. A causal part
/// becomes the flag where that changes no result, even in rows that are masked throughout.
AttentionMask combine_masks(const Values& terms, Dim queries, Dim keys);

}  // namespace taut::passes

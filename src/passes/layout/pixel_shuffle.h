#pragma once

#include "passes/passes.h"

namespace taut::passes {

/// A pixel shuffle takes a pixel's channels from every few of a convolution's filters. This rule
/// reorders those filters so that each pixel's are adjacent, and can be stored in runs.
Value order_filters_for_shuffle(Value value);

}  // namespace taut::passes

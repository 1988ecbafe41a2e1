// Moves a change to an image's channels into the weights of the convolution that computes it.
#pragma once

#include "passes/passes.h"

namespace taut::passes {

/// Whether `image` is a dense convolution's result after elementwise nodes with constants, and
/// nothing else reads any of those values.
bool has_own_filters(Value image);

/// Rebuilds such an image. `change` gets each constant that has an axis of filters, and that axis.
Value with_other_filters(Value image, const std::function<Value(Value, int)>& change);

}  // namespace taut::passes

// Following a plan's recipes.
#pragma once

#include "plan/contents.h"

namespace taut::builder {

/// Puts in copies of these weights, and makes again all that were made from any.
void replace_weights(plan::Contents& contents, const std::map<std::string, Tensor>& weights);
/// Leaves all of those hollow.
void strip_weights(plan::Contents& contents);

/// In memory of its own.
Tensor copy_of(const Tensor& tensor);

}  // namespace taut::builder

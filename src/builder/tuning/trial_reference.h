// Brings the reference evaluator's tensors into the form that a trial takes and gives.
#pragma once

#include "builder/target.h"

namespace taut::builder {

/// Flat, in the type's layout.
Tensor in_memory_order(const Tensor& tensor, const ir::Type& type);

/// A trial gives each result a buffer of its own. Around a part, that keeps the trial's poison.
std::vector<Tensor> with_parts_alone(const ir::op::Fusion& fusion,
                                     const std::vector<Tensor>& inputs, std::vector<Tensor> results,
                                     const Bindings& sizes);

}  // namespace taut::builder

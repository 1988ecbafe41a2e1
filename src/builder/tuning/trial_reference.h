// Gives the reference evaluator's tensors in the form that a trial takes and gives.
#pragma once

#include "builder/target.h"

namespace taut::builder {

/// The tensors are flat, in their types' layouts. A trial gives each result a buffer of its own, so
/// around a part there is the trial's poison.
struct ReferenceFusion {
  ir::Node* node = nullptr;
  std::vector<Tensor> operands = {}, results = {};
};

/// Evaluates a fused graph, and keeps what each fusion reads and writes.
std::vector<ReferenceFusion> evaluate_fusions(const ir::Graph& fused,
                                              const std::vector<Tensor>& inputs,
                                              const Bindings& sizes = {});

}  // namespace taut::builder

#include "builder/tuning/trial_reference.h"

#include "base/tensor.h"
#include "builder/tuning/trial.h"
#include "reference/evaluate.h"

namespace taut::builder {

Tensor in_memory_order(const Tensor& tensor, const ir::Type& type) {
  return transposed(tensor, type.memory_order()).reshaped({tensor.count()});
}

std::vector<Tensor> with_parts_alone(const ir::op::Fusion& fusion,
                                     const std::vector<Tensor>& inputs, std::vector<Tensor> results,
                                     const Bindings& sizes) {
  if (std::ranges::none_of(fusion.destinations, &ir::op::Destination::is_in_place)) return results;
  const std::vector<Tensor> parts = reference::evaluate(*fusion.region, inputs, sizes);
  for (int i = 0; i < length(results); ++i) {
    const Tensor poisoned = reference::evaluate(ir::op::Broadcast{to_dims(results[i].shape())},
                                                {trial_poison(results[i].type())})[0];
    results[i] = reference::evaluate(ir::op::Place{fusion.destinations[i].starts},
                                     {poisoned, parts[i]}, sizes)[0];
  }
  return results;
}

}  // namespace taut::builder

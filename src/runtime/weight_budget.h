// Weight streaming: which weights stay on a GPU that may not hold them all.
#pragma once

#include <taut/engine.h>

#include <vector>

namespace taut::runtime {

class Backend;

/// Throws for an amount that is out of range.
void check_budget(const WeightBudget& budget);
/// These two are for weights of `total` bytes.
std::int64_t automatic_budget(std::int64_t total, std::int64_t free_bytes);
std::int64_t budget_bytes(const WeightBudget& budget, std::int64_t total, const Backend& backend);

/// The room that a schedule has for streamed weights. One slot is filled while another is used.
struct StagingSlots {
  int count = 0;
  std::int64_t bytes = 0;  ///< Of each. It holds the weights of one or more whole steps.
};

struct WeightDivision {
  std::vector<bool> is_resident;
  StagingSlots slots;
};

/// `steps` has the weights that each step needs on the device, in the order of a run. Those that no
/// step lists can be read in host memory. The resident weights and the slots keep to the budget,
/// unless that is less than one step needs.
WeightDivision divide_weights(const std::vector<std::int64_t>& bytes,
                              const std::vector<std::vector<int>>& steps, std::int64_t budget);

}  // namespace taut::runtime

#include "passes/fusion/concatenations.h"

namespace taut::passes {

std::vector<FusionGroup> group_by_shape(const std::vector<Part>& parts) {
  constexpr int kMostParts = 32;  // a thread may hold a vector of each in registers
  std::vector<FusionGroup> groups;
  for (const Part& part : parts) {
    auto group = std::ranges::find_if(groups, [&](const FusionGroup& other) {
      return other.domain == part.value.shape() && length(other.parts) < kMostParts;
    });
    if (group == groups.end()) group = groups.insert(group, {part.value.shape()});
    group->parts.push_back(part);
  }
  return groups;
}

bool gains_from_parts(Value concat, int kernels) {
  // In elements: what fills a sector, and what takes longer to move than a kernel to launch.
  constexpr int64_t kShortestRun = 16, kWorthALaunch = 1 << 22;
  const Axes order = concat.type().memory_order();
  const Axes inner(std::ranges::find(order, concat.as<op::Concat>()->axis), order.end());
  const auto has_long_runs = [&](Value part) {
    return optimum(product(permuted(part.shape(), inner))) >= kShortestRun;
  };
  // One kernel would ask of each element which of very many operands it is from.
  const bool is_wide = length(concat.node().operands) >= 16 * kernels;
  return std::ranges::all_of(concat.node().operands, has_long_runs) &&
         (is_wide || (kernels - 1) * kWorthALaunch <= optimum(concat.type().count()));
}

}  // namespace taut::passes

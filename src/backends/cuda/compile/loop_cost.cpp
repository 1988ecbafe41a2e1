#include "backends/cuda/compile/loop_cost.h"

#include <set>

#include "base/tensor.h"

namespace taut::cuda {
namespace {

constexpr int kSectorBytes = 32;
constexpr int kLoadsInFlight = 4;  // as the kernel unrolls its loop

/// Consecutive points from the middle of the nest, where padding is least likely. Indices that are
/// data are taken to be 0.
std::vector<Bindings> neighbouring_points(const KernelRequest& request, const loop::Nest& nest,
                                          int count) {
  const Shape extents = evaluate(nest.extents(), request.problem.sizes);
  Dims variables;
  for (const loop::Instruction& instruction : nest.code) {
    for (const Dim& part : concatenated(instruction.conditions, {instruction.position}))
      collect_variables(part, variables);
  }
  Bindings point = transformed(variables, [](Dim variable) { return std::pair(variable, Dim(0)); });
  for (const auto& [symbol, size] : request.problem.sizes) bind_size(point, symbol, size.offset());
  Shape index = transformed(extents, [](int64_t extent) { return extent / 2; });
  if (!index.empty()) index.back() -= index.back() % count;
  std::vector<Bindings> points;
  for (int i = 0; i < count; ++i) {
    for (int axis = 0; axis < length(index); ++axis)
      bind_size(point, nest.variable(axis), index[axis]);
    points.push_back(point);
    advance(index, extents);
  }
  return points;
}

/// The bytes that a load or a store moves for each point, in whole sectors.
double bytes_per_point(const loop::Instruction& access, const std::vector<Bindings>& points) {
  if (access.kind != loop::Kind::load && access.kind != loop::Kind::store) return 0;
  std::set<int64_t> sectors;
  for (const Bindings& point : points) {
    const auto holds = [&](const Dim& condition) { return evaluate(condition, point) >= 0; };
    if (std::ranges::all_of(access.conditions, holds))
      sectors.insert(evaluate(access.position, point) /
                     (kSectorBytes / element_bytes(access.type)));
  }
  return static_cast<double>(kSectorBytes * length(sectors)) / length(points);
}

}  // namespace

KernelCost loop_cost(const KernelRequest& request, const loop::Nest& nest,
                     const LoopConfig& config) {
  const auto rows = static_cast<double>(request.sampled(nest.count(false)));
  const auto columns = static_cast<double>(request.sampled(nest.count(true)));
  if (rows * columns == 0) return {};
  const std::vector<Bindings> points =
      neighbouring_points(request, nest, std::max(32, 4 * config.lanes));
  // What is the same in all lanes runs once for them.
  const std::vector<bool> varies =
      varies_along(nest, nest.axes.empty() ? Axes{} : Axes{length(nest.axes) - 1});
  KernelCost cost;
  std::set<int> in_registers;
  const auto add = [&](const std::vector<int>& instructions, double times) {
    for (const int i : instructions) {
      if (config.cached_vectors > 0 && !in_registers.insert(i).second) continue;
      cost.operations += varies[i] ? times : times / config.lanes;
      cost.cache_bytes += times * bytes_per_point(nest.code[i], points);
    }
  };
  const int columns_at_once = config.group_size * (reduces_innermost(nest) ? config.lanes : 1);
  for (const loop::Phase& phase : split_into_phases(nest)) {
    add(phase.once, rows);
    add(phase.body, rows * columns);
    if (!phase.body.empty() && config.cached_vectors == 0)
      cost.round_trips += columns / columns_at_once / kLoadsInFlight;
  }
  // The nest may be only a part of the fusion, such as an epilogue.
  cost.memory_bytes = std::min(cost.cache_bytes, ideal_cost(request).memory_bytes);
  return cost;
}

}  // namespace taut::cuda

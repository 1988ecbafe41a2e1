#include "backends/cpu/compile/loops.h"

#include "backends/cpu/run/steps.h"
#include "codegen/lower.h"
#include "codegen/split_reduction.h"

namespace taut::cpu {
namespace {

/// Rows that are interleaved in memory, as a channels-last group norm's are, would each read every
/// cache line. Few long rows would leave threads idle.
std::optional<codegen::SplitOptions> choose_split(const builder::Problem& problem,
                                                  const loop::Nest& nest) {
  constexpr int64_t kFewestElements = 1 << 16, kFewRows = 4;
  const auto sampled = [&](Dim size) { return evaluate(size, problem.sizes); };
  if (!nest.has(loop::Kind::reduce) || nest.has(loop::Kind::lookup) ||
      sampled(product(nest.extents())) < kFewestElements)
    return std::nullopt;
  const int axis = codegen::longest_reduced_axis(nest, problem.sizes);
  const bool is_interleaved = !codegen::interleaved_axes(nest, axis).empty();
  // The points along a kept innermost axis, such as a global pool's channels, share a tile.
  const int64_t width =
      nest.axes.back().reduced ? 1 : std::min<int64_t>(sampled(nest.axes.back().extent), 1024);
  const int64_t chunk_length = is_interleaved ? 64 : std::max<int64_t>((1 << 14) / width, 64);
  if ((!is_interleaved && sampled(nest.count(false)) > kFewRows * width) ||
      sampled(nest.axes[axis].extent) < 4 * chunk_length)
    return std::nullopt;
  const ir::Graph& region = *problem.fusion.region;
  return codegen::SplitOptions{.axis = axis,
                               .chunk_length = chunk_length,
                               .reuse = 16,
                               .first_scratch = length(region.inputs()) + length(region.outputs())};
}

}  // namespace

// The interpreter pays for each row of a tile, so a very short innermost axis, such as an image's
// three channels, changes places with the longest.
plan::Step loop_step(loop::Nest nest) {
  constexpr int64_t kShortest = 8;
  Axes order = axis_range(0, length(nest.axes));
  const auto extent = [&](int axis) { return optimum(nest.axes[axis].extent); };
  if (!order.empty() && extent(order.back()) < kShortest) {
    const auto longest = std::ranges::max_element(order, {}, extent);
    std::rotate(longest, longest + 1, order.end());
    reorder_axes(nest, order);
  }
  return plan::make_step(LoopStep{std::move(nest)});
}

plan::Variant loop_variant(const builder::Problem& problem) {
  loop::Nest nest = codegen::lower(problem.fusion);
  unflatten_reduced_axes(nest);
  const auto options =
      codegen::find_contraction(problem.fusion) ? std::nullopt : choose_split(problem, nest);
  if (!options) return {"loop", {loop_step(std::move(nest))}};
  const codegen::SplitReduction split = codegen::split_reduction(nest, *options);
  plan::Variant variant{"two-stage reduction", {}, split.scratch_bytes};
  for (const auto& [partial, combine] : split.rounds) {
    variant.steps.push_back(loop_step(partial));
    variant.steps.push_back(loop_step(combine));
  }
  if (split.apply) variant.steps.push_back(loop_step(*split.apply));
  return variant;
}

}  // namespace taut::cpu

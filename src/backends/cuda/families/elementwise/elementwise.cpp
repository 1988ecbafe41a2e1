// Fused elementwise kernels, with views and gathers. A thread computes one vector of up to 16
// bytes, or a tile of several. compile/loop_kernel.cpp generates the device code.
#include "backends/cuda/families/elementwise/elementwise.h"

#include "backends/cuda/families/elementwise/tiles.h"
#include "backends/cuda/families/list.h"
#include "base/tensor.h"
#include "ir/fusion.h"

namespace taut::cuda {
namespace {

/// Whether the innermost axis is short, and a load takes it apart by divisions. Those are constants
/// in a thread that has the whole axis.
bool divides_short_rows(const loop::Nest& nest) {
  if (nest.axes.empty() || (nest.axes.back().extent != 16 && nest.axes.back().extent != 32))
    return false;
  const Dim column = nest.variable(length(nest.axes) - 1);
  return std::ranges::any_of(nest.code, [&](const loop::Instruction& instruction) {
    return instruction.kind == loop::Kind::load &&
           !linear_coefficient(instruction.position, column);
  });
}

bool is_elementwise_fusion(const KernelRequest& request) {
  return !request.anchor() && !codegen::has_reduction(request.fusion());
}

plan::Variant make_tiled_variant(const KernelRequest& request, const loop::Nest& nest,
                                 const Tile& tile) {
  const auto lanes = static_cast<int>(element_count(tile.of_thread));
  const auto threads = static_cast<int>(element_count(tile.of_threads)) / lanes;
  return {format("tiled loop, {} lanes in tiles of {} threads", lanes, threads),
          {make_loop_step(request, tiled(nest, tile),
                          {.lanes = lanes, .threads = std::clamp(threads, 128, 256)})}};
}

/// Where rows have an odd length, vectors that run across their ends keep the stores wide.
std::optional<loop::Nest> with_joined_rows(const KernelRequest& request, loop::Nest nest) {
  constexpr int64_t kFewestPoints = 1 << 20;
  const int lanes = choose_lanes(nest);
  if (lanes > 2 || request.sampled(nest.count(false)) < kFewestPoints) return std::nullopt;
  while (length(nest.axes) > 1 && choose_lanes(nest) < 4) merge_axes(nest, length(nest.axes) - 1);
  const auto is_scattered = [&](const loop::Instruction& store) {
    return store.kind == loop::Kind::store &&
           linear_coefficient(store.position, nest.variable(length(nest.axes) - 1)) != Dim(1);
  };
  if (choose_lanes(nest) == lanes || std::ranges::any_of(nest.code, is_scattered))
    return std::nullopt;
  return nest;
}

OrDeclined<Candidates> elementwise_candidates(const KernelRequest& request) {
  const loop::Nest nest = codegen::lower(request.fusion());
  Candidates candidates = loop_candidates(request, nest, elementwise_configs(request, nest));
  if (ir::skipped_rows_of(request.fusion())) return candidates;  // the others mix tokens
  if (const auto joined = with_joined_rows(request, nest)) {
    candidates = concatenated(
        loop_candidates(request, *joined, elementwise_configs(request, *joined)), candidates);
  }
  if (const auto tile = find_tile(request, nest)) {
    candidates.insert(tile->is_likely_best ? candidates.begin() : candidates.end(),
                      Candidate{[=] { return make_tiled_variant(request, nest, *tile); }});
  }
  return candidates;
}

}  // namespace

std::vector<LoopConfig> elementwise_configs(const KernelRequest& request, const loop::Nest& nest) {
  const int lanes = choose_lanes(nest);
  const bool is_large = nest.count(false).max() / lanes > 256 * request.target.sm_count;
  std::vector<LoopConfig> configs{{.lanes = lanes, .threads = is_large ? 256 : 128}};
  if (divides_short_rows(nest))
    find_or_add(configs, {.lanes = static_cast<int>(nest.axes.back().extent.offset())});
  return configs;
}

const Family kElementwise{.name = "elementwise",
                          .applies = is_elementwise_fusion,
                          .candidates = elementwise_candidates,
                          .skips_padding = true};

}  // namespace taut::cuda

#include "backends/cuda/families/gemm/swapped.h"

#include <array>

#include "backends/cuda/families/gemm/epilogue.h"
#include "backends/cuda/families/gemm/tensor_maps.h"

namespace taut::cuda {
namespace {

using gemm::SwappedConfig;

int64_t steps_of(const GemmOperands& operands, const SwappedConfig& c) {
  return ceil_div(operands.channels * element_bytes(operands.type), int64_t{128} * c.x_blocks);
}

/// A rough time, in cycles. It only has to rank the right ones among the first few.
double estimate_cycles(const KernelRequest& request, const GemmOperands& operands,
                       const SwappedConfig& c, double wgmma_cycles) {
  const int64_t sms = request.target.sms_for_clusters_of(c.split_k);
  const int64_t blocks = std::max<int64_t>(ceil_div(request.sampled(operands.m), c.tile_m), 1) *
                         ceil_div(operands.n, c.tile_n) * c.split_k;
  const int64_t each_sm = ceil_div(blocks, sms);
  const auto waves = static_cast<double>(ceil_div(each_sm, c.blocks_per_sm));
  const auto together = static_cast<double>(std::min<int64_t>(each_sm, c.blocks_per_sm));
  // Filling a stage takes shared memory's time too, and few warps hide few of their latencies.
  const double step = (wgmma_cycles * c.x_blocks * c.tile_n / 16 + c.stage_bytes() / 128.0) *
                      (1 + (c.persistent ? 0 : 0.5 / (c.consumers * together)));
  const double main_loop = step * static_cast<double>(ceil_div(steps_of(operands, c), c.split_k));
  const double area = c.tile_m * c.tile_n;
  const double epilogue =
      area / c.split_k / (c.has_slots ? 20 : 12) + (c.split_k > 1 ? 600 + area / 8 : 0);
  if (c.ping_pong) return 2000 + epilogue + waves * (main_loop + epilogue / 2);
  if (c.persistent) return 2000 + waves * (main_loop + epilogue);
  return waves * (2000 + together * main_loop + epilogue);
}

}  // namespace

std::vector<SwappedConfig> small_swapped_tilings(int most_rows) {
  std::vector<SwappedConfig> tilings;
  for (int tile_m = most_rows; tile_m >= std::max(most_rows / 2, 16); tile_m /= 2) {
    // Half an SM lets two blocks fill each other's stalls, or the next kernel fetch its weights.
    for (const auto& [tile_n, slices, blocks_per_sm] :
         {std::array{128, 1, 1}, {128, 2, 1}, {64, 4, 1}, {128, 1, 2}, {64, 1, 2}, {64, 2, 2}}) {
      const int consumers = tile_n / 64 * slices;
      if (tile_m * consumers * blocks_per_sm > 256) continue;  // for want of registers
      for (const int split_k : {1, 2, 3, 4, 6})
        tilings.push_back({.tile_m = tile_m,
                           .tile_n = tile_n,
                           .consumers = consumers,
                           .split_k = split_k,
                           .slices = slices,
                           .blocks_per_sm = blocks_per_sm});
    }
  }
  return tilings;
}

std::vector<SwappedConfig> shortlist_swapped_configs(
    const KernelRequest& request, const GemmOperands& operands,
    const std::vector<SwappedConfig>& tilings, int most,
    const std::function<double(int)>& wgmma_cycles) {
  constexpr int kMostStages = 12;
  constexpr double kFarthestBehind = 1.4;
  const TargetGpu& target = request.target;
  std::vector<SwappedConfig> configs;
  std::vector<SwappedConfig> all = tilings;
  const bool can_stage = GemmEpilogue(request, operands, {}).staged_bytes() == 2;
  for (SwappedConfig c : tilings) {
    c.has_slots = can_stage && c.persistent && !c.ping_pong;
    if (c.has_slots) all.push_back(c);
  }
  for (SwappedConfig c : all) {
    const int64_t steps = steps_of(operands, c);
    if (c.split_k * c.slices > 1 && steps < int64_t{2} * c.split_k * c.slices) continue;
    const int room = (target.shared_bytes_per_block() + 1024) / c.blocks_per_sm - 1024;
    const int64_t useful = c.persistent ? kMostStages : ceil_div(steps, c.split_k);
    c.stages = static_cast<int>(round_up(std::clamp<int64_t>(useful, 2, kMostStages), c.slices));
    // Each slice releases a stage one step late.
    while (c.stages - c.slices > std::max(2 * c.slices - 1, 2) && c.shared_bytes() > room)
      c.stages -= c.slices;
    if (c.shared_bytes() <= room) configs.push_back(c);
  }
  const auto cost = [&](const SwappedConfig& c) {
    return estimate_cycles(request, operands, c, wgmma_cycles(c.tile_m));
  };
  std::ranges::stable_sort(configs, {}, cost);
  std::vector<SwappedConfig> chosen;
  for (const SwappedConfig& c : configs) {
    if (length(chosen) < most * target.search_breadth &&
        cost(c) <= kFarthestBehind * target.search_breadth * cost(configs.front()))
      chosen.push_back(c);
  }
  return chosen;
}

KernelStep compile_swapped_gemm(const KernelRequest& request, const GemmOperands& operands,
                                const SwappedConfig& c, KernelSource source,
                                std::string_view weights, KernelStep launch) {
  constexpr int64_t kRasterBytes = 16 << 20;  // of weights, which stay in L2 while the rows pass
  source.define("TAUT_WGMMA_N", c.tile_m);
  if (is_byte_integer(operands.type)) source.define("TAUT_INTEGER_ACCUMULATORS", 1);
  source.include("backends/cuda/families/gemm/swapped_gemm.cuh");
  operands.write(source);
  source.constant(
      "kConfig",
      format("gemm::SwappedConfig{{.tile_m = {}, .tile_n = {}, .consumers = {}, .ping_pong = {}, "
             ".persistent = {}, .split_k = {}, .slices = {}, .stages = {}, .x_blocks = {}, "
             ".column_bytes = {}, .span_steps = {}, .span_bytes = {}, .has_slots = {}}}",
             c.tile_m, c.tile_n, c.consumers, c.ping_pong, c.persistent, c.split_k, c.slices,
             c.stages, c.x_blocks, c.column_bytes, c.span_steps, c.span_bytes, c.has_slots));
  const int64_t steps = steps_of(operands, c);
  source.constant("kBlocksK", steps);
  source.constant("kRasterTiles",
                  std::max<int64_t>(kRasterBytes / steps / c.column_bytes / c.tile_n, 1));
  source.constant("kSkipsRows", source.write_live_rows());
  const GemmEpilogue epilogue(request, operands, {});
  epilogue.write(source);

  launch.blocks = ceil_div(operands.m, c.tile_m) * ceil_div(operands.n, c.tile_n) * c.split_k;
  launch.threads = c.threads();
  launch.shared_bytes = c.shared_bytes();
  launch.cluster = c.split_k;
  launch.persistent = c.persistent;
  if (c.reallocates_registers()) launch.least_registers = gemm::kEntryRegisters;
  launch.tensor_maps.push_back(
      matrices_map(operands.a, operands.type, 1, operands.m, operands.channels, c.tile_m, 128));
  const std::string call =
      format("gemm::run_swapped<{}>(problem, maps[{}], maps[0], maps.at + {})", weights,
             length(launch.tensor_maps) - 1, length(launch.tensor_maps));
  if (c.has_slots) {
    for (TensorMapSpec map : sublist(epilogue.tensor_maps({.slots = 1}), 0, 2)) {
      map.box_rows = c.tile_m;
      launch.tensor_maps.push_back(map);
    }
  }
  return source.compile(launch, call, c.blocks_per_sm);
}

std::string to_string(const SwappedConfig& c) {
  return format("wgmma {}x{}{} by {} warps, {} stages{}{}", c.tile_m, c.tile_n,
                c.ping_pong ? " ping-pong" : (c.persistent ? " persistent" : ""),
                c.consumer_warps(), c.stages,
                c.split_k > 1 ? format(", K split {} ways", c.split_k) : "",
                c.has_slots ? ", TMA stores" : "");
}

}  // namespace taut::cuda

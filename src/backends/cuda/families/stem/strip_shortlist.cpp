#include "backends/cuda/families/stem/strip_shortlist.h"

#include "backends/cuda/compile/window.h"
#include "backends/cuda/families/stem/stem.h"

namespace taut::cuda {
namespace {

constexpr int kStripWarps = 4;

/// Without its strip.
SlidingWindow window_of(ir::Value second, int own_columns) {
  const auto* pool = second.as<ir::op::WindowReduce>();
  return make_sliding_window(pool != nullptr ? pool->window : second.as<ir::op::Conv>()->window,
                             second.operand().size(3), own_columns);
}

std::vector<StripStemConfig> mma_configs(ir::Value contraction, ir::Value second, int lanes,
                                         int own_columns) {
  constexpr int kMostWeightRegisters = 96;
  StripStemConfig c{Stem(contraction).config(), window_of(second, own_columns), lanes};
  if (own_columns % c.window.stride_x != 0) return {};
  c.stem.warps = kStripWarps;
  c.stem.tile_n = 8 * lanes * kStripWarps;
  while (c.stem.tile_n > 8 * lanes && c.stem.tile_n >= 2 * contraction.size(1).offset())
    c.stem.tile_n /= 2;
  c.stem.tile_width = c.window.columns();
  std::vector<StripStemConfig> configs;
  for (const int height : {1, 2, 4, 5, 6, 7, 8, 14}) {
    c.window.strip_height = height;
    c.stem.tile_height = c.window.rows_under(c.block_rows());
    if (c.weight_registers() <= kMostWeightRegisters) configs.push_back(c);
  }
  return configs;
}

std::vector<StripStemConfig> wgmma_configs(ir::Value contraction, ir::Value second, int64_t rows,
                                           const std::vector<int>& widths) {
  std::vector<StripStemConfig> configs;
  for (const int own_columns : widths) {
    StripStemConfig c{Stem(contraction).config(), window_of(second, own_columns), 2, true};
    c.stem.warps = kStripWarps;
    c.stem.tile_n = stem::UnitLayout::kFilters;
    if (!c.units().fits() || own_columns % c.window.stride_x != 0) continue;
    for (const int strips : {1, 2, 3, 4, 6, 8, 12, 16, 32}) {
      const auto height = static_cast<int>(std::max<int64_t>(ceil_div(rows, strips), 3));
      if (std::exchange(c.window.strip_height, height) != height || strips == 1)
        configs.push_back(c);
    }
  }
  return configs;
}

/// A rough time, in cycles. It only has to rank the right ones among the first few.
int64_t estimate_strip_cycles(const StripStemConfig& c, int64_t blocks, int64_t sm_count) {
  const int64_t own_blocks = ceil_div(blocks, sm_count);
  const int rows = c.window.rows_under(c.window.strip_height) + 1;
  if (!c.uses_wgmma)
    return (own_blocks + 1) * rows * c.window.own_columns * (c.weight_registers() + 24) * 5 / 4 +
           int64_t{40} * c.weight_registers();
  // Shared memory is the limit, and a lone block also waits for each row's loads.
  const int row = c.units().steps() * (16 + c.window.own_columns) + 16 * c.window.own_columns;
  return own_blocks * (rows + 3) * row +
         ceil_div(own_blocks, c.blocks_per_sm()) * (rows + 12) * 400;
}

}  // namespace

std::vector<StripStemConfig> shortlist_strip_stems(const TargetGpu& target, ir::Value contraction,
                                                   ir::Value second,
                                                   const std::function<int64_t(Dim)>& size_of) {
  const auto cost = [&](const StripStemConfig& c) {
    return estimate_strip_cycles(
        c,
        size_of(second.size(0) * c.tiles_y(second.shape()) * c.tiles_x(second.shape()) *
                ceil_div(second.size(1), c.stem.tile_n)),
        target.sm_count);
  };
  std::vector<std::vector<StripStemConfig>> kinds;
  if (const auto* pool = second.as<ir::op::WindowReduce>()) {
    for (const int lanes : {4, 2})
      kinds.push_back(
          mma_configs(contraction, second, lanes, pool->window.strides[1] == 2 ? 8 : 6));
    for (const std::vector<int>& widths : {std::vector{12, 16, 20}, {24, 28}}) {
      if (!target.why_no_wgmma())
        kinds.push_back(wgmma_configs(contraction, second, size_of(second.size(2)), widths));
    }
  } else {
    for (const int own_columns : {8, 4})
      kinds.push_back(mma_configs(contraction, second, 2, own_columns));
  }
  std::vector<StripStemConfig> best;
  for (std::vector<StripStemConfig>& own : kinds) {
    std::erase_if(own, [&](const StripStemConfig& c) {
      return 3 * c.shared_bytes() > target.shared_bytes_per_block();
    });
    std::ranges::stable_sort(own, {}, cost);
    best = concatenated(best, sublist(own, 0, std::min(length(own), 2 * target.search_breadth)));
  }
  std::ranges::stable_sort(best, {}, cost);
  return best;
}

}  // namespace taut::cuda

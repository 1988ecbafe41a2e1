#include "backends/cuda/families/stem/pooled_shortlist.h"

#include "backends/cuda/families/stem/stem.h"

namespace taut::cuda {
namespace {

constexpr int kPooledWarps = 4;

/// Without its strip.
SlidingWindow window_of(ir::Value pool, int own_columns) {
  const ir::Window& window = pool.as<ir::op::WindowReduce>()->window;
  SlidingWindow w{.height = static_cast<int>(window.size[0].offset()),
                  .width = static_cast<int>(window.size[1].offset()),
                  .stride_y = static_cast<int>(window.strides[0]),
                  .stride_x = static_cast<int>(window.strides[1]),
                  .own_columns = own_columns};
  if (pool.operand().size(3).max() <= w.columns() &&
      pool.size(3).max() <= int64_t{4} * w.own_results() && window.pad_before[1].is_constant())
    w.whole_padding = static_cast<int>(window.pad_before[1].offset());
  return w;
}

std::vector<PooledStemConfig> mma_configs(ir::Value contraction, ir::Value pool, int lanes) {
  constexpr int kMostWeightRegisters = 96;
  const bool has_stride_2 = pool.as<ir::op::WindowReduce>()->window.strides[1] == 2;
  PooledStemConfig c{Stem(contraction).config(), window_of(pool, has_stride_2 ? 8 : 6), lanes};
  c.stem.warps = kPooledWarps;
  c.stem.tile_n = 8 * lanes * kPooledWarps;
  while (c.stem.tile_n > 8 * lanes && c.stem.tile_n >= 2 * contraction.size(1).offset())
    c.stem.tile_n /= 2;
  c.stem.tile_width = c.pool.columns();
  std::vector<PooledStemConfig> configs;
  for (const int height : {1, 2, 4, 5, 6, 7, 8, 14}) {
    c.pool.strip_height = height;
    c.stem.tile_height = c.pool.rows_under(c.pooled_rows());
    if (c.weight_registers() <= kMostWeightRegisters) configs.push_back(c);
  }
  return configs;
}

std::vector<PooledStemConfig> wgmma_configs(ir::Value contraction, ir::Value pool, int64_t rows, const std::vector<int>& widths) {
  std::vector<PooledStemConfig> configs;
  for (const int own_columns : widths) {
    PooledStemConfig c{Stem(contraction).config(), window_of(pool, own_columns), 2, true};
    c.stem.warps = kPooledWarps;
    c.stem.tile_n = stem::UnitLayout::kFilters;
    if (!c.units().fits() || own_columns % c.pool.stride_x != 0) continue;
    for (const int strips : {1, 2, 3, 4, 6, 8, 12, 16, 32}) {
      const auto height = static_cast<int>(std::max<int64_t>(ceil_div(rows, strips), 3));
      if (std::exchange(c.pool.strip_height, height) != height || strips == 1) configs.push_back(c);
    }
  }
  return configs;
}

/// A rough time, in cycles. It only has to rank the right ones among the first few.
int64_t estimate_pooled_cycles(const PooledStemConfig& c, int64_t blocks, int64_t sm_count) {
  const int64_t own_blocks = ceil_div(blocks, sm_count);
  const int rows = c.pool.rows_under(c.pool.strip_height) + 1;
  if (!c.uses_wgmma)
    return (own_blocks + 1) * rows * 10 * (c.weight_registers() + 24) + 40 * c.weight_registers();
  // Shared memory is the limit, and a lone block also waits for each row's loads.
  const int row = c.units().steps() * (16 + c.pool.own_columns) + 16 * c.pool.own_columns;
  return own_blocks * (rows + 3) * row + ceil_div(own_blocks, c.blocks_per_sm()) * (rows + 12) * 400;
}

}  // namespace

std::vector<PooledStemConfig> shortlist_pooled_stems(const TargetGpu& target, ir::Value contraction,
                                                     ir::Value pool,
                                                     const std::function<int64_t(Dim)>& size_of) {
  const auto cost = [&](const PooledStemConfig& c) {
    return estimate_pooled_cycles(c, size_of(pool.size(0) * c.tiles_y(pool) * c.tiles_x(pool) *
                                             ceil_div(pool.size(1), c.stem.tile_n)), target.sm_count);
  };
  std::vector kinds{mma_configs(contraction, pool, 4), mma_configs(contraction, pool, 2)};
  for (const std::vector<int>& widths : {std::vector{12, 16, 20}, {24, 28}}) {
    if (!target.why_no_wgmma()) kinds.push_back(wgmma_configs(contraction, pool, size_of(pool.size(2)), widths));
  }
  std::vector<PooledStemConfig> best;
  for (std::vector<PooledStemConfig>& own : kinds) {
    std::erase_if(own, [&](const PooledStemConfig& c) {
      return 3 * c.shared_bytes() > target.shared_bytes_per_block();
    });
    std::ranges::stable_sort(own, {}, cost);
    best = concatenated(best, sublist(own, 0, std::min(length(own), 2 * target.search_breadth)));
  }
  std::ranges::stable_sort(best, {}, cost);
  return best;
}

}  // namespace taut::cuda

#include "backends/cuda/families/expansion/shortlist.h"

#include "backends/cuda/compile/window.h"

namespace taut::cuda {
namespace {

using expansion::Config;

/// The filter, the weights, the sums and a row, and room for addresses and an epilogue.
int registers(const Config& c) {
  const SlidingWindow& w = c.window;
  const int rows = std::min(w.depth(), w.strip_height + 1);
  return static_cast<int>(
      round_up(2 * (w.height * w.width + c.chunks + rows * w.own_results() + w.span()) + 40, 8));
}

std::vector<SlidingWindow> all_windows(const loop::Convolution& conv, int64_t rows) {
  std::vector<SlidingWindow> windows;
  for (int own_columns = 2; own_columns <= 8;
       own_columns += static_cast<int>(conv.window.strides[1])) {
    SlidingWindow w = make_sliding_window(conv.window, conv.input_shape[3], own_columns);
    for (const int64_t tallest : {1, 2, 4, 7, 10, 14, 28}) {
      w.strip_height = static_cast<int>(ceil_div(rows, ceil_div(rows, tallest)));
      find_or_add(windows, w);
    }
  }
  return windows;
}

/// A rough time, in cycles. It only has to rank the right ones among the first few.
double estimate_cycles(const TargetGpu& target, const Config& c, const Shape& result) {
  const SlidingWindow& w = c.window;
  const int64_t blocks = result[0] * ceil_div(result[1], c.channels()) *
                         ceil_div(result[2], w.strip_height) * ceil_div(result[3], w.results());
  const double row = 20 * w.own_columns + w.mma_tiles() * c.chunks + 4 * (w.width - w.stride_x);
  const double rows_of_sums =
      w.is_unrolled() ? w.strip_height : static_cast<double>(c.patch_height) / w.stride_y;
  const double setup = 150 + 3 * (w.height * w.width + c.chunks);
  const double warp =
      c.patch_height * row + c.shared_bytes() / 128.0 / c.warps +
      2 * w.own_results() * (rows_of_sums * w.height * w.width + 9 * w.strip_height);
  const int64_t own_blocks = ceil_div(blocks, target.sm_count);
  const int at_once =
      std::min(blocks_per_sm(c), target.shared_bytes_per_block() / c.shared_bytes());
  const auto waves = static_cast<double>(ceil_div(own_blocks, at_once));
  // A lone warp issues in about every other cycle, and each wave first waits for its patch.
  const double issue = 1.2 * static_cast<double>(ceil_div(own_blocks * c.warps, 4)) * warp +
                       0.3 * static_cast<double>((own_blocks - 1) * c.warps) * setup;
  const double latency = waves * (2 * warp + 1000 + c.shared_bytes() / 48.0);
  return std::max(issue, latency) + 0.3 * std::min(issue, latency);
}

}  // namespace

int blocks_per_sm(const Config& config) {
  const int warps = kRegistersPerSm / 4 / (32 * registers(config)) * 4;
  return std::max(warps / config.warps, 1);
}

std::vector<Config> shortlist_expansions(const TargetGpu& target, const loop::Convolution& conv,
                                         int64_t pixel_bytes,
                                         const std::function<int64_t(Dim)>& size_of) {
  constexpr int kMost = 5, kMostOfOneWindow = 2, kMostRegisters = 248;
  const Shape result =
      transformed(conv.result_shape, [&](Dim size) { return std::max<int64_t>(size_of(size), 1); });
  std::vector<Config> configs;
  for (const SlidingWindow& window : all_windows(conv, result[2])) {
    for (int warps = 2; warps <= 8; ++warps) {
      const auto rows =
          std::min<int64_t>(window.rows_under(window.strip_height), conv.input_shape[2].max());
      const Config c{window, static_cast<int>(pixel_bytes / 16), warps, static_cast<int>(rows)};
      if (registers(c) <= kMostRegisters && c.shared_bytes() <= target.shared_bytes_per_block())
        configs.push_back(c);
    }
  }
  std::ranges::stable_sort(configs, {},
                           [&](const Config& c) { return estimate_cycles(target, c, result); });
  std::vector<Config> chosen;
  for (const Config& c : configs) {
    if (length(chosen) < kMost * target.search_breadth &&
        std::ranges::count(chosen, c.window, &Config::window) <
            int64_t{kMostOfOneWindow} * target.search_breadth)
      chosen.push_back(c);
  }
  return chosen;
}

}  // namespace taut::cuda

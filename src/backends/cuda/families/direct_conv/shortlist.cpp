#include "backends/cuda/families/direct_conv/shortlist.h"

#include <array>
#include <optional>

#include "base/lists.h"

namespace taut::cuda {
namespace {

using direct_conv::Config;

/// Of one wgmma: on the tensor cores, and to read its operands from shared memory.
double tensor_cycles(int tile_n) { return tile_n / 2.0; }
double operand_cycles(int tile_n) { return 16 + tile_n / 4.0; }

int choose_tile_n(int64_t filters) {
  if (filters <= 128) return static_cast<int>(round_up(filters, 16));
  // Multiples of 32 come first, since they store 16 bytes at a time.
  return std::ranges::min(std::array{128, 96, 64, 112, 80}, {}, [&](int tile_n) {
    return static_cast<double>(ceil_div(filters, tile_n)) * (tensor_cycles(tile_n) + 4);
  });
}

int64_t steps_of(const Config& c, const DirectConvShape& shape) {
  return shape.planes * ceil_div(shape.pixel_bytes, c.row_bytes);
}

/// With as many stages as fit, if two of the image and three of the weights do.
std::optional<Config> with_stages(Config c, const DirectConvShape& shape, int shared_bytes) {
  constexpr int kLargestWeightStage = 24 << 10, kMostStageTaps = 9;
  constexpr int kMostImageStages = 6, kMostWeightStages = 8, kMostKeptStages = 48;
  c.stage_taps = std::clamp(kLargestWeightStage / c.tap_bytes(), 1, kMostStageTaps);
  while (shape.plane_taps % c.stage_taps != 0) --c.stage_taps;
  const auto fits = [&] { return c.shared_bytes() <= shared_bytes; };
  const auto grow = [&](int& stages, int most) {
    while (stages < most && fits()) ++stages;
    if (!fits()) --stages;
  };
  const int64_t all = steps_of(c, shape) * shape.plane_taps / c.stage_taps;
  c.image_stages = 2;
  c.weight_stages = static_cast<int>(std::min<int64_t>(all, kMostKeptStages));
  c.keeps_weights = c.weight_stages == all && shape.filters <= c.tile_n && fits();
  if (!c.keeps_weights) {
    c.weight_stages = 3;
    if (!fits()) return std::nullopt;
    grow(c.weight_stages, std::clamp((64 << 10) / c.weight_stage_bytes(), 4, kMostWeightStages));
  }
  grow(c.image_stages, kMostImageStages);
  return c;
}

/// It only has to rank the right ones among the first few.
double estimate_cycles(const Config& c, const DirectConvShape& shape, int64_t sm_count) {
  constexpr double kCacheBytesPerCycle = 28, kSharedBytesPerCycle = 128;
  const int64_t slices = ceil_div(std::min<int64_t>(shape.pixel_bytes, c.row_bytes), 32);
  const auto wgmmas = static_cast<double>(c.tile_patches() * shape.plane_taps * slices);
  const auto bytes = static_cast<double>(int64_t{c.tile_patches()} * c.halo_bytes() +
                                         (c.keeps_weights ? 0 : shape.plane_taps * c.tap_bytes()));
  const double step = std::max({wgmmas * tensor_cycles(c.tile_n),
                                wgmmas * operand_cycles(c.tile_n) + bytes / kSharedBytesPerCycle,
                                bytes / kCacheBytesPerCycle});
  // Two stages hide less of a load's latency.
  const double main_loop =
      200 + static_cast<double>(steps_of(c, shape)) * (step + (c.image_stages > 2 ? 0 : 100));
  const double epilogue = 400 + 10.0 * c.patches * c.tile_n;
  const auto waves = static_cast<double>(ceil_div(
      ceil_div(shape.patches, c.tile_patches()) * ceil_div(shape.filters, c.tile_n), sm_count));
  const double start = 1000 + c.image_stage_bytes() / kCacheBytesPerCycle;
  if (!c.ping_pong) return start + waves * (main_loop + epilogue);
  return start + epilogue + waves * std::max(main_loop, (main_loop + epilogue) / 2);
}

}  // namespace

std::vector<DirectConvChoice> shortlist_direct_conv(const DirectConvShape& shape, int64_t sm_count,
                                                    int shared_bytes, int breadth) {
  constexpr int kMost = 2, kMostAccumulators = 128;
  constexpr double kFarthestBehind = 1.25;
  std::vector<DirectConvChoice> choices;
  Config c = shape.geometry;
  c.tile_n = choose_tile_n(shape.filters);
  for (const bool ping_pong : {true, false}) {
    for (const int patches : {4, 2, 1}) {
      if (patches * c.tile_n / 2 > kMostAccumulators) continue;
      c.ping_pong = ping_pong;
      c.patches = patches;
      std::vector<DirectConvChoice> widths;
      for (const int row_bytes : {128, 64}) {
        c.row_bytes = row_bytes;
        if (const auto staged = with_stages(c, shape, shared_bytes))
          widths.push_back({*staged, estimate_cycles(*staged, shape, sm_count)});
      }
      if (!widths.empty())
        choices.push_back(std::ranges::min(widths, {}, &DirectConvChoice::cycles));
    }
  }
  std::ranges::stable_sort(choices, {}, &DirectConvChoice::cycles);
  while (
      length(choices) > kMost * breadth ||
      (!choices.empty() && choices.back().cycles > kFarthestBehind * breadth * choices[0].cycles))
    choices.pop_back();
  return choices;
}

}  // namespace taut::cuda

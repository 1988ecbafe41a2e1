#include "backends/cuda/families/gemm/shortlist.h"

#include "base/format.h"
#include "base/lists.h"

namespace taut::cuda {
namespace {

using gemm::Config;

constexpr int kMostStages = 16;

std::vector<Config> all_tilings(const GemmShape& shape, int64_t sm_count) {
  std::vector<Config> tilings;
  for (const int tile_m : {64, 128}) {
    for (const int tile_n : {16, 24, 32, 48, 64, 80, 96, 128}) {
      for (const int split : {1, 2, 3, 4, 6, 8}) {
        if (shape.blocks_k % split != 0 || tile_n % (8 * split) != 0 ||
            (split > 1 && shape.blocks_k / split < 3))
          continue;
        const bool staged = shape.staged_bytes > 0 && split == 1;
        tilings.push_back({.tile_m = tile_m,
                           .tile_n = tile_n,
                           .consumers = tile_m / 64,
                           .split_k = split,
                           .slots = staged ? 2 : 0});
      }
    }
  }
  const auto add_persistent = [&](int tile_m, int tile_n, int consumers, bool ping_pong) {
    // A residual needs four slots to be fetched far enough ahead.
    const int slots = shape.has_residual && consumers < 3 ? 4 : 2;
    tilings.push_back({.tile_m = tile_m,
                       .tile_n = tile_n,
                       .consumers = consumers,
                       .ping_pong = ping_pong,
                       .persistent = true,
                       .slots = shape.staged_bytes > 0 ? slots : 0});
  };
  for (const int tile_n : {64, 96, 128, 144, 160, 192}) add_persistent(128, tile_n, 2, true);
  for (const int tile_n : {128, 192, 256}) add_persistent(64, tile_n, 2, true);
  for (const int tile_n : {192, 224, 256}) add_persistent(128, tile_n, 2, false);
  for (const int tile_n : {64, 96, 128}) add_persistent(192, tile_n, 3, false);
  for (Config& tiling : tilings) {
    tiling.is_gated = shape.is_gated;
    if (tiling.result_n() % (shape.staged_bytes == 1 ? 64 : 16) != 0 || tiling.result_n() < 48 ||
        tiling.result_n() % tiling.slot_columns() != 0)
      tiling.slots = 0;
    if (!tiling.persistent && tiling.slots > 0 && tiling.result_n() == tiling.slot_columns() &&
        !shape.has_residual)
      tiling.slots = 1;
    tiling.row_bytes = shape.row_bytes;
    if (tiling.slots > 0) tiling.stored_bytes = shape.staged_bytes;
  }
  std::erase_if(tilings, [&](const Config& c) {
    // Storing from registers takes more of them.
    const bool has_registers =
        !c.persistent || c.slots > 0 || c.accumulators() <= (c.consumers < 3 ? 128 : 32);
    // With at most one tile a block, it would only leave a consumer idle.
    const bool is_idle =
        c.ping_pong && c.tile_n <= 128 &&
        shape.matrices * ceil_div(shape.m, c.tile_m) * ceil_div(shape.n, c.tile_n) <= sm_count;
    // With a branch around each of so many stores, the loop over tiles takes seconds to compile.
    if (shape.is_cropped && c.persistent && c.accumulators() > 32) return true;
    return !has_registers || is_idle || (shape.transposed_w && c.tile_n % 64 != 0) ||
           (c.is_gated && (c.split_k > 1 || c.tile_n % 16 != 0));
  });
  return tilings;
}

/// Some widths are there only to fill the SMs where the usual ones would not.
bool has_odd_width(const Config& c) { return c.persistent ? c.tile_n % 64 != 0 : c.tile_n == 80; }

/// As many stages as fit. A small tile takes half an SM at most, so that it can start,
/// and fetch its weights, while the kernel before it still runs.
Config with_stages(Config config, const GemmShape& shape, int shared_bytes) {
  const bool small = !config.persistent && config.tile_m * config.tile_n <= 64 * 96;
  const int most =
      config.persistent ? kMostStages : std::min(kMostStages, shape.blocks_k / config.split_k);
  for (config.stages = std::max(most, 2); config.stages > 2; --config.stages) {
    if (config.shared_bytes() <= (small ? shared_bytes / 2 - 1024 : shared_bytes)) break;
  }
  // With a multiple of the blocks of K, the weights can stay in the stages from tile to tile.
  const int whole = config.stages - config.stages % shape.blocks_k;
  if (config.persistent && whole >= 4) config.stages = whole;
  return config;
}

/// A rough time, in cycles. It only has to rank the right ones among the first few.
double estimate_cycles(const Config& c, const GemmShape& shape, int64_t sm_count) {
  const int64_t blocks =
      std::max<int64_t>(shape.matrices * ceil_div(shape.m, int64_t{c.tile_m} * c.cluster_m), 1) *
      ceil_div(shape.n, int64_t{c.tile_n} * c.cluster_n) * c.cluster();
  // Clusters cannot use every SM.
  const auto waves =
      static_cast<double>(ceil_div(blocks, c.cluster() > 2 ? sm_count - sm_count / 32 : sm_count));
  const double area = c.tile_m * c.tile_n;
  const double step =
      std::max({area / 64, 2.3 * (c.tile_m + c.tile_n), 130.0});  // tensor cores, loads, latency
  const double main_loop = step * shape.blocks_k / c.split_k;
  const double epilogue =
      area / c.split_k / (c.slots > 0 ? 16 : 6) + (c.split_k > 1 ? 900 + area / 16 : 0);
  if (c.ping_pong) return 1000 + 2 * epilogue + waves * std::max(main_loop, epilogue);
  if (c.persistent) return 1000 + waves * (main_loop + epilogue);
  return waves * (700 + main_loop + epilogue);
}

/// The same tiling in pairs of blocks that share W or else A, if that takes no more waves.
std::optional<Config> with_multicast(const Config& plain, const GemmShape& shape,
                                     int64_t sm_count) {
  constexpr int kFewestBlocksK = 4, kFewestRows = 256;
  const int64_t across = ceil_div(shape.n, plain.tile_n);
  if (plain.split_k > 1 || shape.blocks_k < kFewestBlocksK || shape.m < kFewestRows ||
      2 * ceil_div(shape.m, plain.tile_m) * across < sm_count)
    return std::nullopt;
  for (const bool shares_w : {true, false}) {
    Config c = plain;
    (shares_w ? c.cluster_m : c.cluster_n) = 2;
    const bool can_share =
        shares_w ? shape.multicasts_w && c.tile_n % 16 == 0 : shape.multicasts_a && across % 2 == 0;
    if (can_share &&
        estimate_cycles(c, shape, sm_count) <= 1.03 * estimate_cycles(plain, shape, sm_count))
      return c;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Config> shortlist_gemm_configs(const GemmShape& shape, int64_t sm_count,
                                           int shared_bytes, int breadth) {
  constexpr int kMost = 6;
  constexpr int kMostOfOneSchedule = 3;
  constexpr double kFarthestBehind = 1.6;
  auto configs = transformed(all_tilings(shape, sm_count), [&](const Config& tiling) {
    return with_stages(tiling, shape, shared_bytes);
  });
  const auto cost = [&](const Config& config) { return estimate_cycles(config, shape, sm_count); };
  std::ranges::stable_sort(configs, {}, cost);

  constexpr int kMostOdd = 2;
  std::vector<Config> odd(configs.begin(), std::ranges::find_if_not(configs, has_odd_width));
  odd.resize(std::min(length(odd), kMostOdd * breadth));
  std::erase_if(configs, has_odd_width);

  std::vector<Config> chosen;
  for (const Config& config : configs) {
    const auto same_schedule = [&](const Config& other) {
      return other.ping_pong == config.ping_pong && other.persistent == config.persistent &&
             (other.split_k > 1) == (config.split_k > 1);
    };
    if (length(chosen) == kMost * breadth ||
        cost(config) > kFarthestBehind * breadth * cost(configs.front()))
      break;
    const int most = kMostOfOneSchedule + (config.persistent || config.split_k > 1 ? 0 : 1);
    if (std::ranges::count_if(chosen, same_schedule) < int64_t{most} * breadth)
      chosen.push_back(config);
  }
  chosen.insert(chosen.begin() + 1, odd.begin(), odd.end());
  // Multicast gains up to a tenth, and often nothing.
  std::vector<Config> all;
  for (int place = 0; const Config& config : chosen) {
    all.push_back(config);
    const auto shared = place++ < 3 * breadth + length(odd)
                            ? with_multicast(config, shape, sm_count)
                            : std::nullopt;
    if (shared) all.push_back(*shared);
  }
  return all;
}

std::string to_string(const Config& config) {
  return format(
      "{}wgmma {}x{}{}, {} stages{}{}", config.is_gated ? "gated " : "", config.tile_m,
      config.tile_n, config.ping_pong ? " ping-pong" : (config.persistent ? " persistent" : ""),
      config.stages, config.split_k > 1 ? format(", K split {} ways", config.split_k) : "",
      config.multicast() > 1 ? format(", multicast {}x{}", config.cluster_m, config.cluster_n)
                             : "");
}

}  // namespace taut::cuda

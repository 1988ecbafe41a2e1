#include "backends/cuda/families/gemm/multistage_shortlist.h"

#include <bit>

namespace taut::cuda {
namespace {

using Multistage = multistage::Config;

constexpr auto kMultistageTilings = std::to_array<Multistage>({
    {.tile_m = 128, .tile_n = 256, .warps_m = 2, .warps_n = 4},
    {.tile_m = 256, .tile_n = 128, .warps_m = 4, .warps_n = 2},
    {.tile_m = 192, .tile_n = 128, .warps_m = 4, .warps_n = 2},
    {.tile_m = 128, .tile_n = 128, .warps_m = 2, .warps_n = 2},
    {.tile_m = 256, .tile_n = 64, .warps_m = 4},
    {.tile_m = 128, .tile_n = 96, .warps_m = 4},
    {.tile_m = 96, .tile_n = 128, .warps_m = 2, .warps_n = 2},
    {.tile_m = 96, .tile_n = 64, .warps_m = 2, .warps_n = 2},
    {.tile_m = 128, .tile_n = 64, .warps_m = 2, .warps_n = 2},
    {.tile_m = 64, .tile_n = 128, .warps_m = 2, .warps_n = 2},
    {.tile_m = 64, .tile_n = 64, .warps_m = 2, .warps_n = 2},
    {.tile_m = 128, .tile_n = 32, .warps_m = 4},
    {.tile_m = 64, .tile_n = 64, .warps_m = 2, .warps_n = 2, .slices = 2},
    {.tile_m = 64, .tile_n = 32, .warps_m = 2, .slices = 4},
    {.tile_m = 32, .tile_n = 64, .warps_n = 2, .slices = 4},
    {.tile_m = 32, .tile_n = 32, .warps_m = 2, .slices = 4},
});

class MultistageModel {
 public:
  MultistageModel(const KernelRequest& request, const GemmOperands& operands)
      : request_(request), operands_(operands), architecture_(request.target.architecture) {}

  /// With its stages. Nothing if it does not suit the problem.
  std::optional<Multistage> fitted(Multistage c) const {
    constexpr int kMostStages = 8, kFewestSteps = 4;
    if (operands_.w.transposed && !std::has_single_bit<unsigned>(c.tile_n)) return {};
    if (operands_.a.transposed && !std::has_single_bit<unsigned>(c.tile_m)) return {};
    // Longer rows read whole lines, but a thread keeps an address for each of its copies.
    const int most_copies = architecture_.has.cp_async ? 12 : 8;
    const bool has_long_rows =
        k_bytes() > 64 && c.stage_bytes() <= 16 * most_copies * c.threads() &&
        (architecture_.has.cp_async ? 3 : 2) * c.stage_bytes() <= shared_bytes(c);
    if (!has_long_rows && c.slices == 1) c.row_bytes = 64;
    constexpr int kMergeArea =
        multistage::kMergeWarps * multistage::kUnitRows * multistage::kUnitColumns;
    const bool is_divisible = c.tile_m * c.tile_n % kMergeArea == 0;
    if (c.split_k > 1 && (!is_divisible || steps(c) < kFewestSteps || !has_room_for_partials(c) ||
                          blocks(c) > 2 * request_.target.sm_count))
      return {};
    const int64_t most = architecture_.has.cp_async ? kMostStages : 2;
    c.stages = static_cast<int>(
        std::clamp<int64_t>(shared_bytes(c) / c.stage_bytes(), 2, std::min(most, steps(c) + 1)));
    if (c.shared_bytes() > request_.target.shared_bytes_per_block()) return {};
    return c;
  }

  /// A rough time. It only has to rank the right ones among the first few.
  double cycles(const Multistage& c) const {
    constexpr double kLatency = 700, kMergeCycles = 4000, kGigahertz = 1.5;
    const double halves_a_cycle =
        architecture_.typical_rates.fp16_tflops * 500 / kGigahertz / architecture_.typical_sm_count;
    const double area = c.tile_m * c.tile_n;
    const double tensor_cores = area * c.row_bytes / 2 / halves_a_cycle;
    const double shared =
        (c.warps_m * c.warps_n * (c.warp_m() + c.warp_n()) + c.tile_m + c.tile_n) * c.row_bytes /
        128.0;
    const double cache = c.stage_bytes() / 32.0;
    // They overlap, but not wholly.
    const double step = std::max({tensor_cores, shared, cache}) + (shared + cache) / 4;
    const auto each_sm = ceil_div(std::max<int64_t>(blocks(c), 1), request_.target.sm_count);
    const auto waves = static_cast<double>(ceil_div(each_sm, resident_blocks(c)));
    const auto count = static_cast<double>(steps(c));
    const double busy = static_cast<double>(each_sm) * (count * step + area / 16);
    const double waiting = waves * count * std::max(kLatency / (c.stages - 1), 300.0 / c.slices);
    const double exposed = 2 * kLatency * waves / resident_blocks(c);
    return std::max(busy, waiting) + exposed + (c.split_k > 1 ? kMergeCycles + 100 * c.split_k : 0);
  }

 private:
  int64_t k_bytes() const {
    return operands_.taps * operands_.channels * element_bytes(operands_.type);
  }
  int64_t steps(const Multistage& c) const {
    return ceil_div(k_bytes(), int64_t{c.row_bytes} * c.split_k);
  }
  int64_t blocks(const Multistage& c) const {
    return request_.sampled(tile_count(operands_, c)) * c.split_k;
  }
  bool has_room_for_partials(const Multistage& c) const {
    const int64_t each = int64_t{4} * c.split_k * c.tile_m * c.tile_n;
    return request_.sampled(tile_count(operands_, c)) <= request_.target.workspace_limit / each;
  }
  int resident_blocks(const Multistage& c) const {
    const int64_t wanted = ceil_div(std::max<int64_t>(blocks(c), 1), request_.target.sm_count);
    return static_cast<int>(std::min<int64_t>(blocks_by_registers(c), wanted));
  }
  /// What each of the resident blocks may use.
  int shared_bytes(const Multistage& c) const {
    const int whole = request_.target.shared_bytes_per_block();
    const int reserved =
        1024 * (architecture_.shared_kb_per_sm - architecture_.shared_kb_per_block);
    return (whole + reserved) / resident_blocks(c) - reserved;
  }

  const KernelRequest& request_;
  const GemmOperands& operands_;
  const Architecture& architecture_;
};

}  // namespace

int blocks_by_registers(const Multistage& config) {
  const int registers = config.accumulators() > 64 ? 256 : (config.accumulators() > 32 ? 168 : 128);
  return kRegistersPerSm / registers / config.threads();
}

Dim tile_count(const GemmOperands& operands, const Multistage& config) {
  return operands.batch * operands.groups * ceil_div(operands.m, config.tile_m) *
         ceil_div(operands.n, config.tile_n);
}

std::vector<Multistage> shortlist_multistage_configs(const KernelRequest& request,
                                                     const GemmOperands& operands) {
  constexpr int kMost = 5, kMostAlike = 2;
  constexpr double kFarthestBehind = 1.5;
  const MultistageModel model(request, operands);
  std::vector<Multistage> configs;
  for (Multistage tiling : kMultistageTilings) {
    for (const int split_k : {1, 2, 3, 4, 6, 8}) {
      tiling.split_k = split_k;
      if (const auto config = model.fitted(tiling)) configs.push_back(*config);
    }
  }
  const auto cycles = [&](const Multistage& c) { return model.cycles(c); };
  std::ranges::stable_sort(configs, {}, cycles);

  const int breadth = request.target.search_breadth;
  std::vector<Multistage> chosen;
  for (const Multistage& c : configs) {
    if (length(chosen) == kMost * breadth ||
        cycles(c) > kFarthestBehind * breadth * cycles(configs[0]))
      break;
    const auto is_alike = [&](const Multistage& other) {
      return (other.split_k > 1) == (c.split_k > 1) && other.accumulators() == c.accumulators();
    };
    if (std::ranges::count_if(chosen, is_alike) < int64_t{kMostAlike} * breadth)
      chosen.push_back(c);
  }
  return chosen;
}

}  // namespace taut::cuda

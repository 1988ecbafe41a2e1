// The host side of integer_gemv.cuh.
#include <bit>

#include "backends/cuda/families/gemm/stage_rows.h"
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/weight_only/integer_config.h"
#include "backends/cuda/families/weight_only/operands.h"

namespace taut::cuda {
namespace {

using weight_only::IntegerConfig;
using weight_only::kLineK;

plan::Variant make_integer_gemv(const KernelRequest& request, const WeightOnlyOperands& operands,
                                const IntegerConfig& c, bool spreads) {
  KernelSource source(request, "backends/cuda/families/weight_only/integer_gemv.cuh");
  operands.write(source);
  operands.write_weights(source);
  source.constant("kConfig",
                  format("weight_only::IntegerConfig{{.split_k = {}, .lines = {}, .warps_k = {}, "
                         ".warps_n = {}, .warp_tiles = {}, .steps = {}, .stages = {}, "
                         ".parameter_bytes = {}}}",
                         c.split_k, c.lines, c.warps_k, c.warps_n, c.warp_tiles, c.steps, c.stages,
                         c.parameter_bytes));
  write_stage_rows(source, operands, {.threads = c.threads(), .span = c.span()});
  write_early_epilogue(source, request, operands.sizes());
  // Blocks that start early pile up on the emptiest SMs, unless there is room for only two.
  const int third = request.target.shared_bytes_per_block() / 3;
  const KernelStep launch{.name = "taut_weight_only_integer",
                          .blocks = operands.m * ceil_div(operands.n, c.columns()) * c.split_k,
                          .threads = c.threads(),
                          .shared_bytes = spreads ? third : c.shared_bytes(),
                          .cluster = c.split_k,
                          .shares_sm = true};
  // Few registers let the blocks of the next kernels start beside its own.
  const int blocks_per_sm = (c.warp_lines() > 1 || c.steps > c.stages ? 512 : 1024) / c.threads();
  return {format("4-bit weights as integers, {} columns by {} warps, {} stages of {}{}{}",
                 c.columns(), c.warps(), c.stages, c.step_columns(),
                 c.split_k > 1 ? format(", K split {} ways", c.split_k) : "",
                 spreads ? ", spread" : ""),
          {estimated_step(
              request,
              source.compile(launch, "weight_only::multiply_as_integers(problem)", blocks_per_sm),
              tensor_core_cost(request, 0.1))}};
}

/// How the blocks of a cluster and their warps split K. Each block computes its span of the row, so
/// a long one is better split, but a norm needs it whole.
IntegerConfig split_along_k(const KernelRequest& request, const WeightOnlyOperands& operands) {
  constexpr int kBestSpan = 2048, kMostWarps = 16;
  const int64_t k = operands.channels;
  const int64_t unit =
      std::max<int64_t>(kLineK, operands.weights.row_blocks() > 1 ? operands.weights.block : 0);
  const auto span_of = [&](int split_k) { return round_up(ceil_div(k, split_k), unit); };
  const auto gives_each_some = [&](int split_k) { return (split_k - 1) * span_of(split_k) < k; };
  const int most = codegen::has_reduction(request.fusion()) ? 1 : kMostBlocksPerCluster;
  IntegerConfig c;
  // The largest clusters leave SMs unused.
  while (c.split_k < most && k / c.split_k >= int64_t{c.split_k < 4 ? 2 : 4} * kBestSpan &&
         gives_each_some(2 * c.split_k))
    c.split_k *= 2;
  c.lines = static_cast<int>(span_of(c.split_k) / kLineK);
  c.warps_k = std::min(static_cast<int>(std::bit_ceil<unsigned>(c.lines)), kMostWarps);
  c.parameter_bytes = operands.parameter_bytes(c.span());
  return c;
}

/// Gives it so many columns that the blocks are whole waves of `resident`, and as many stages as
/// fit in `bytes`, if those are enough.
std::optional<IntegerConfig> fit_integer_gemv(IntegerConfig c, int64_t n, int64_t resident,
                                              int bytes) {
  constexpr int kFewestWarps = 8, kMostColumns = 256, kMostStages = 8;
  constexpr int kReservedBytes = 3072;  // by the driver, and for a norm's partial totals
  const int64_t clusters = std::max<int64_t>(resident / c.split_k, 1);
  for (int64_t waves = ceil_div(n, clusters * kMostColumns);; ++waves) {
    const auto tiles = static_cast<int>(ceil_div(n, waves * clusters * weight_only::kTileColumns));
    c.warps_n = std::min(std::max(kFewestWarps / c.warps_k, 1),
                         static_cast<int>(std::bit_floor<unsigned>(tiles)));
    const auto each = static_cast<int>(ceil_div(tiles, c.warps_n));
    c.warp_tiles = each % 2 == 0 && c.warps() <= kFewestWarps ? 2 : 1;
    c.steps = each / c.warp_tiles;
    for (c.stages = std::min(c.steps, kMostStages); c.stages >= std::min(c.steps, 2); --c.stages) {
      if (c.shared_bytes() + kReservedBytes <= bytes) return c;
    }
    if (tiles == 1) return {};
  }
}

bool has_quantized_weights_and_one_row(const KernelRequest& request) {
  return has_quantized_weights(request) && request.sampled(dot_sizes(request.contraction()).m) == 1;
}

OrDeclined<Candidates> integer_gemv_candidates(const KernelRequest& request) {
  constexpr int kLongestK = 1 << 16, kMostWarpLines = 2;
  const TargetGpu& target = request.target;
  if (!target.architecture.has.tma || !target.architecture.has.clusters)
    return decline("{} lacks TMA and clusters", target.architecture.name());
  const auto operands = as_weight_only_gemm(request);
  if (!operands) return operands.declined();
  if (operands->weights.bits != 4)
    return decline("it takes weights of 4 bits, not {}", operands->weights.bits);
  if (const auto declined = operands->why_no_parameter_table()) return *declined;
  if (operands->channels > kLongestK)
    return decline("K = {} is more than {}", operands->channels, kLongestK);
  const IntegerConfig base = split_along_k(request, *operands);
  if (base.warp_lines() > kMostWarpLines)
    return decline("{} elements of the row do not fit in a block's registers", base.span());

  // Just over half an SM keeps two blocks from sharing one, and leaves room for the next kernel's.
  const int64_t sms = target.sms_for_clusters_of(base.split_k);
  const int whole = target.shared_bytes_per_block();
  std::vector<IntegerConfig> configs;
  for (const auto& [blocks_per_sm, bytes] :
       {std::pair{1, whole * 3 / 5}, {2, whole / 2}, {1, whole}}) {
    if (const auto config = fit_integer_gemv(base, operands->n, blocks_per_sm * sms, bytes))
      find_or_add(configs, *config);
  }
  if (configs.empty()) return decline("16 columns of {} weights do not fit in an SM", base.span());
  Candidates found;
  const auto offer = [&](const IntegerConfig& config, bool spreads) {
    found.push_back({[=] { return make_integer_gemv(request, *operands, config, spreads); }});
  };
  for (const IntegerConfig& config : configs) offer(config, false);
  if (configs[0].shared_bytes() < whole / 3) offer(configs[0], true);
  return found;
}

}  // namespace

const Family kIntegerGemv{.name = "weight_only/integer",
                          .applies = has_quantized_weights_and_one_row,
                          .candidates = integer_gemv_candidates,
                          .computes_prologue = true};

}  // namespace taut::cuda

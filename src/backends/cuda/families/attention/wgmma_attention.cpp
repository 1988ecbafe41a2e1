// The host side of wgmma_attention.cuh.
#include "backends/cuda/families/attention/operands.h"
#include "backends/cuda/families/attention/wgmma_config.h"
#include "backends/cuda/families/generic/generic.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

using attention::Config;

/// Nothing for an operand that repeats along an axis.
std::optional<TensorMapSpec> heads_map(const loop::Operand& operand, DataType type,
                                       const Dims& shape, int box_rows) {
  TensorMapSpec map{.buffer = operand.buffer,
                    .type = type,
                    .offset = 2 * operand.view.offset,
                    .sizes = {shape[3]},
                    .box_rows = box_rows};
  for (const int axis : {2, 1, 0}) {
    if (shape[axis] != 1 && operand.view.strides[axis] == 0) return std::nullopt;
    map.sizes.push_back(shape[axis]);
    map.strides.push_back(2 * (shape[axis] == 1 ? shape[3] : operand.view.strides[axis]));
  }
  return map;
}

/// As `SequenceStart` in the kernel describes it.
TensorMapSpec with_sliding_window(TensorMapSpec map, const loop::Attention& a) {
  map.offset = map.offset - a.queries * map.strides[0];
  map.sizes[3] = a.batch * a.queries + 1;
  map.strides[2] = map.strides[0];
  return map;
}

std::optional<std::vector<TensorMapSpec>> tensor_maps(const AttentionOperands& operands,
                                                      const Config& c) {
  const loop::Attention& a = operands.attention;
  const Dim batch = operands.skipped ? Dim(1) : a.batch;
  const auto query = heads_map(a.query, a.type, {batch, a.heads, a.queries, a.depth}, c.rows());
  const auto key = heads_map(a.key, a.type, {batch, a.key_heads, a.keys, a.depth}, c.block_keys);
  const auto value =
      heads_map(a.value, a.type, {batch, a.key_heads, a.keys, a.value_depth}, c.block_keys);
  if (!query || !key || !value) return std::nullopt;
  return transformed(std::vector{*query, *key, *value}, [&](const TensorMapSpec& map) {
    return operands.skipped ? with_sliding_window(map, a) : map;
  });
}

/// As C++ source.
std::string config_literal(const Config& c) {
  return format(
      "attention::Config{{.consumers = {}, .block_keys = {}, .depth = {}, .value_depth = {}, "
      ".query_stages = {}, .stages = {}, .reallocates_registers = {}, .slices_keys = {}}}",
      c.consumers, c.block_keys, c.depth, c.value_depth, c.query_stages, c.stages,
      c.reallocates_registers, c.slices_keys);
}

plan::Variant make_wgmma_attention(const KernelRequest& request, const AttentionOperands& operands,
                                   const Config& c, int blocks_per_sm) {
  KernelSource source = operands.source(
      request, "backends/cuda/families/attention/wgmma_attention.cuh", c.block_keys);
  source.define("TAUT_WGMMA_N", c.block_keys);
  source.constant("kConfig", config_literal(c));
  const int registers = c.producer_registers() + c.consumers * c.consumer_registers();
  const KernelStep launch{
      .name = "taut_attention",
      .blocks = operands.tiles(c.rows()),
      .threads = c.threads(),
      .shared_bytes = c.shared_bytes(),
      .persistent = true,
      .needs_l1 = operands.bias.has_score_region(),
      .least_registers = c.reallocates_registers ? registers / (c.consumers + 1) : 0,
      .tensor_maps = *tensor_maps(operands, c)};
  const KernelStep step = source.compile(
      launch, "attention::run(problem, reinterpret_cast<const attention::TensorMaps&>(maps))",
      blocks_per_sm);
  return with_tail(
      request,
      format("TMA attention, {} queries by {} keys, {} warps an SM{} ", c.rows(), c.block_keys,
             4 * c.consumers * blocks_per_sm, c.slices_keys ? ", keys sliced" : ""),
      estimated_step(request, step, tensor_core_cost(request, 0.6)), operands.split);
}

/// How warpgroups share an SM.
struct Occupancy {
  int consumers;  ///< The consumer warpgroups of a block.
  int blocks_per_sm;
  int registers;  ///< That a thread can spare for its scores, probabilities and accumulators.
  bool reallocates_registers = false;
  bool slices_keys = false;
};

bool has_large_heads(const AttentionOperands& operands) {
  return std::max(operands.depth(), operands.value_depth()) > 128;
}

bool biases_each_score(const AttentionOperands& operands) {
  return operands.bias.has_score_region() && !operands.bias.has_intervals();
}

int region_registers(const AttentionOperands& operands) {
  return biases_each_score(operands) ? 24 : 0;
}

/// Large heads and score regions need more registers than an even share.
std::vector<Occupancy> shortlist_occupancies(const AttentionOperands& operands) {
  const Occupancy three{
      .consumers = 3, .blocks_per_sm = 1, .registers = 128, .reallocates_registers = true};
  const Occupancy two{.consumers = 2, .blocks_per_sm = 1, .registers = 136};
  const Occupancy two_large{
      .consumers = 2, .blocks_per_sm = 1, .registers = 200, .reallocates_registers = true};
  if (has_large_heads(operands))
    return {two_large, {.consumers = 1, .blocks_per_sm = 1, .registers = 200}};
  std::vector<Occupancy> all{
      {.consumers = 2, .blocks_per_sm = 1, .registers = 136, .slices_keys = true},
      three,
      operands.bias.has_score_region() ? two_large : two,
      {.consumers = 1, .blocks_per_sm = 2, .registers = 136},
      {.consumers = 1, .blocks_per_sm = 3, .registers = 80 + region_registers(operands)}};
  if (operands.value_depth() <= 32 && !biases_each_score(operands))
    all.insert(all.begin() + 2, {.consumers = 2, .blocks_per_sm = 2, .registers = 64});
  return all;
}

/// The block of keys that pads least among those that fit, or 0. `c` has the fewest stages.
int choose_block_keys(const KernelRequest& request, const AttentionOperands& operands,
                      const Occupancy& occupancy, Config c) {
  constexpr int kCostOfABlock = 24;  // in keys
  const int64_t keys = request.sampled(operands.attention.keys);
  const bool has_region = biases_each_score(operands);
  const int registers = occupancy.registers - region_registers(operands);
  const auto cost = [&](int size) {
    // With whole blocks, a region's loads need no guard, and many of them fold.
    const int ragged = has_region && keys % size != 0 ? size / 2 : 0;
    return ceil_div(ceil_div(keys, size), c.slices()) * (size + ragged + kCostOfABlock);
  };
  int best = 0;
  for (const int size : {32, 48, 64, 80, 96, 112, 128}) {
    if (size < 64 && !has_large_heads(operands)) continue;
    c.block_keys = size;
    if (size * 3 / 4 + c.value_depth / 2 <= registers &&
        c.shared_bytes() <= request.target.shared_bytes_per_block() &&
        (best == 0 || cost(size) < cost(best)))
      best = size;
  }
  return best;
}

std::optional<Config> choose_config(const KernelRequest& request, const AttentionOperands& operands,
                                    const Occupancy& occupancy) {
  const loop::Attention& a = operands.attention;
  Config c{.consumers = occupancy.consumers,
           .depth = operands.depth(),
           .value_depth = static_cast<int>(round_up(operands.value_depth(), 32)),
           .query_stages = 1,
           // A consumer holds two stages at once, so only a third loads meanwhile.
           .stages = has_large_heads(operands) ? 3 : 2,
           .reallocates_registers = occupancy.reallocates_registers,
           .slices_keys = occupancy.slices_keys};
  if (c.slices_keys) c.stages = 2 * c.slices();
  c.block_keys = choose_block_keys(request, operands, occupancy, c);
  const int64_t tiles = request.sampled(operands.tiles(c.rows()));
  if (c.block_keys == 0) return std::nullopt;
  const int64_t blocks = ceil_div(request.sampled(a.keys), c.block_keys);
  if (c.slices_keys) {
    const bool is_useful =
        tiles <= request.target.sm_count && blocks > 1 && request.sampled(a.keys) > 128;
    return is_useful ? std::optional(c) : std::nullopt;
  }
  const bool is_too_large =
      request.sampled(a.queries) <= c.rows() - 64 || 3 * tiles < request.target.sm_count;
  if ((c.consumers > 1 && is_too_large) || (c.consumers * occupancy.blocks_per_sm > 3 &&
                                            tiles * c.consumers <= 3 * request.target.sm_count))
    return std::nullopt;
  // A block with one tile takes no more memory than it needs, and so can start beside another
  // kernel. What shared memory leaves is the L1 cache, which a score region needs.
  const bool has_one_tile = tiles <= request.target.sm_count;
  c.query_stages = has_one_tile ? 1 : 2;
  c.stages = has_one_tile ? static_cast<int>(std::clamp<int64_t>(blocks, 2, 3))
                          : (operands.bias.has_score_region() ? 3 : 5);
  const int memory = request.target.shared_bytes_per_block() / occupancy.blocks_per_sm - 1024;
  while (c.stages > 2 && c.shared_bytes() > memory) --c.stages;
  if (c.shared_bytes() > request.target.shared_bytes_per_block()) c.query_stages = 1;
  return c;
}

std::optional<Declined> why_no_wgmma_attention(const KernelRequest& request,
                                               const AttentionOperands& operands) {
  const loop::Attention& a = operands.attention;
  if (auto declined = request.target.why_no_wgmma()) return declined;
  if (!is_half(a.type)) return decline("it takes 16-bit floats, not {}", a.type);
  if (auto declined = operands.why_no_tensor_cores()) return declined;
  if (a.keys.min() == 0 && a.keys != a.queries)
    return decline("the number of keys, {}, may be 0, which TMA does not take", a.keys);
  if (!tensor_maps(operands, {}))
    return decline("an operand is broadcast, which TMA does not take");
  return std::nullopt;
}

OrDeclined<Candidates> wgmma_attention_candidates(const KernelRequest& request) {
  const AttentionOperands operands(request);
  if (const auto declined = why_no_wgmma_attention(request, operands)) return *declined;
  Candidates candidates;
  for (const Occupancy& occupancy : shortlist_occupancies(operands)) {
    if (const std::optional<Config> c = choose_config(request, operands, occupancy))
      candidates.push_back(
          {[=] { return make_wgmma_attention(request, operands, *c, occupancy.blocks_per_sm); }});
  }
  if (candidates.empty()) {
    return decline("no tile for heads of {} and {} fits in an SM", operands.depth(),
                   operands.value_depth());
  }
  return candidates;
}

/// The other families keep the smaller heads.
bool takes_large_heads(const TargetGpu& target, ir::Value composite) {
  if (!ir::is_any<ir::op::Attention>(composite) || target.why_no_wgmma()) return false;
  const auto fits = [](Dim size) {
    return size.is_constant() && size.max() > 0 && size.max() <= int64_t{2} * kLargestWholeHead &&
           size.max() % 16 == 0;
  };
  const ir::Value key = composite.operand(1);
  return is_half(key.element()) && fits(key.size(3)) && fits(composite.size(3)) &&
         (key.size(2).min() > 0 || key.size(2) == composite.size(2));
}

}  // namespace

const Family kWgmmaAttention{.name = "attention/wgmma",
                             .applies = is_attention,
                             .candidates = wgmma_attention_candidates,
                             .skips_padding = true,
                             .keeps = takes_large_heads};

}  // namespace taut::cuda

// The host side of decoding_attention.cuh.
#include "backends/cuda/families/attention/operands.h"
#include "backends/cuda/families/generic/generic.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

constexpr int kDecodingRows = 16;

struct DecodingConfig {
  int warps = 4, warp_keys = 32;
  int splits = 1;
  bool is_cluster = false;

  int step_keys() const { return warps * warp_keys; }
  bool operator==(const DecodingConfig&) const = default;
};

Dim decoding_tiles(const loop::Attention& a) {
  return a.batch * a.key_heads * ceil_div(a.queries * a.heads_per_key(), kDecodingRows);
}

/// Of the partial results of one tile.
int partial_bytes(const AttentionOperands& operands) {
  return kDecodingRows * (operands.value_depth() + 4) * 4;
}

/// The queries and two stages, or after them each warp's partial results.
int decoding_tile_bytes(const AttentionOperands& operands, const DecodingConfig& c) {
  const int key = operands.padded_pitch(operands.depth());
  const int value = operands.padded_pitch(operands.value_depth());
  return std::max(kDecodingRows * key + 2 * c.step_keys() * (key + value),
                  c.warps * partial_bytes(operands));
}

/// A cluster adds a barrier, and 32 bytes for every four columns.
int decoding_shared_bytes(const AttentionOperands& operands, const DecodingConfig& c) {
  const int inbox = 16 + kDecodingRows * operands.value_depth() * 8;
  return decoding_tile_bytes(operands, c) + (c.is_cluster ? inbox : 0);
}

plan::Variant make_decoding_attention(const KernelRequest& request,
                                      const AttentionOperands& operands, const DecodingConfig& c) {
  const loop::Attention& a = operands.attention;
  KernelSource source = operands.source(
      request, "backends/cuda/families/attention/decoding_attention.cuh", c.warp_keys);
  source.constant("kIsTrueFloat32", operands.is_true_float32(request));
  source.constant("kBlockKeys", c.warp_keys);
  source.constant("kGroup", a.heads_per_key());
  source.constant("kSplits", c.splits);
  source.constant("kInboxOffset", c.is_cluster ? decoding_tile_bytes(operands, c) : 0);
  const bool merges_later = c.splits > 1 && !c.is_cluster;
  const ir::Graph& region = *request.fusion().region;
  const int partials =
      length(region.inputs()) + length(region.outputs()) + length(operands.split.scratch_bytes);
  if (merges_later) source.address_function("partials", source.output(partials, DataType::float32));

  const Dim tiles = decoding_tiles(a);
  const KernelStep attend{.name = "taut_attention",
                          .blocks = tiles * c.splits,
                          .threads = 32 * c.warps,
                          .shared_bytes = decoding_shared_bytes(operands, c),
                          .cluster = c.is_cluster ? c.splits : 1};
  plan::Variant variant =
      with_tail(request,
                format("decoding attention, {} splits of {} keys a step{} ", c.splits,
                       c.step_keys(), c.is_cluster ? " in a cluster" : ""),
                estimated_step(request, source.compile(attend, "decoding::attend(problem)"),
                               tensor_core_cost(request, 0.1)),
                operands.split);
  if (!merges_later) return variant;
  const KernelStep merge{.name = "taut_merge", .blocks = tiles, .threads = attend.threads};
  variant.scratch_bytes.push_back(tiles * c.splits * partial_bytes(operands));
  variant.steps.insert(
      variant.steps.begin() + 1,
      estimated_step(request, source.compile(merge, "decoding::merge_splits(problem)"), {}));
  return variant;
}

/// The likeliest first. `base` fits an SM.
std::vector<DecodingConfig> shortlist_decoding(const KernelRequest& request,
                                               const AttentionOperands& operands,
                                               const DecodingConfig& base) {
  constexpr int kMostSplits = 16;
  constexpr int kFewestSteps = 4;  // that repay a second kernel
  const TargetGpu& target = request.target;
  const int64_t tiles = request.sampled(decoding_tiles(operands.attention));
  const int64_t steps = ceil_div(request.sampled(operands.attention.keys), base.step_keys());
  int most = 1;
  while (most < kMostSplits && most < steps && 2 * tiles * most <= target.sm_count) most *= 2;

  std::vector<DecodingConfig> found;
  const auto offer = [&](int warps, int splits, bool is_cluster) {
    const DecodingConfig c{warps, base.warp_keys, splits, is_cluster && splits > 1};
    if (decoding_shared_bytes(operands, c) <= target.shared_bytes_per_block())
      find_or_add(found, c);
  };
  const bool has_clusters = target.architecture.has.clusters;
  const int together = has_clusters ? std::min(most, kMostBlocksPerCluster) : 1;
  if (most > together && steps >= kFewestSteps) offer(base.warps, most, false);
  offer(base.warps, together, true);
  // More warps, or two blocks on an SM, keep more loads in flight.
  if (steps > together) offer(2 * base.warps, together, true);
  if (steps > most) offer(base.warps, 2 * most, has_clusters && 2 * most <= kMostBlocksPerCluster);
  if (found.empty()) found = {base};
  return found;
}

bool is_attention_of_few_queries(const KernelRequest& request) {
  if (!is_attention(request) || AttentionOperands(request).skipped) return false;
  const loop::Attention a = *codegen::as_attention(request.contraction());
  return request.sampled(a.queries) == 1 ||
         request.sampled(a.queries * a.heads_per_key()) <= kDecodingRows;
}

OrDeclined<Candidates> decoding_attention_candidates(const KernelRequest& request) {
  const AttentionOperands operands(request);
  const loop::Attention& a = operands.attention;
  if (const auto declined = operands.why_no_tensor_cores()) return *declined;
  if (!a.heads_per_key().is_constant())
    return decline("the number of heads that share their keys, {}, varies", a.heads_per_key());
  const int limit = request.target.shared_bytes_per_block();
  DecodingConfig c;
  if (decoding_shared_bytes(operands, c) > limit / 2) c.warp_keys = 16;
  if (decoding_shared_bytes(operands, c) > limit) c.warps = 2;
  if (operands.value_parts() > 1 || decoding_shared_bytes(operands, c) > limit) {
    return decline("no tile for heads of {} and {} fits in an SM", a.depth, a.value_depth);
  }
  return transformed(shortlist_decoding(request, operands, c), [&](const DecodingConfig& own) {
    return Candidate{[=] { return make_decoding_attention(request, operands, own); }};
  });
}

}  // namespace

const Family kDecodingAttention{.name = "attention/decoding",
                                .applies = is_attention_of_few_queries,
                                .candidates = decoding_attention_candidates};

}  // namespace taut::cuda

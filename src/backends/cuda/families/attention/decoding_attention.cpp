// The host side of decoding_attention.cuh.
#include "backends/cuda/families/attention/operands.h"
#include "backends/cuda/families/generic/generic.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

constexpr int kDecodingRows = 16, kDecodingWarps = 4;

struct DecodingConfig {
  int warp_keys = 32;
  int splits = 1;
};

Dim decoding_tiles(const loop::Attention& a) {
  return a.batch * a.key_heads * ceil_div(a.queries * a.heads_per_key(), kDecodingRows);
}

/// Of the partial results of one tile.
int partial_bytes(const AttentionOperands& operands) {
  return kDecodingRows * (operands.value_depth() + 4) * 4;
}

/// The queries and two stages, or after them each warp's partial results.
int decoding_shared_bytes(const AttentionOperands& operands, const DecodingConfig& c) {
  const int key = operands.padded_pitch(operands.depth());
  const int value = operands.padded_pitch(operands.value_depth());
  return std::max(kDecodingRows * key + 2 * kDecodingWarps * c.warp_keys * (key + value),
                  kDecodingWarps * partial_bytes(operands));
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
  const ir::Graph& region = *request.fusion().region;
  const int partials =
      length(region.inputs()) + length(region.outputs()) + length(operands.split.scratch_bytes);
  if (c.splits > 1) source.address_function("partials", source.output(partials, DataType::float32));

  const Dim tiles = decoding_tiles(a);
  const KernelStep attend{.name = "taut_attention",
                          .blocks = tiles * c.splits,
                          .threads = 32 * kDecodingWarps,
                          .shared_bytes = decoding_shared_bytes(operands, c)};
  plan::Variant variant =
      with_tail(request,
                format("decoding attention, {} splits of {} keys a step ", c.splits,
                       kDecodingWarps * c.warp_keys),
                estimated_step(request, source.compile(attend, "decoding::attend(problem)"),
                               tensor_core_cost(request, 0.1)),
                operands.split);
  if (c.splits == 1) return variant;
  const KernelStep merge{.name = "taut_merge", .blocks = tiles, .threads = attend.threads};
  variant.scratch_bytes.push_back(tiles * c.splits * partial_bytes(operands));
  variant.steps.insert(
      variant.steps.begin() + 1,
      estimated_step(request, source.compile(merge, "decoding::merge_splits(problem)"), {}));
  return variant;
}

/// The likeliest first. A second kernel only pays where each block would take several steps.
Shape shortlist_splits(int64_t tiles, int64_t steps, int64_t sm_count) {
  constexpr int kMostSplits = 16, kFewestSteps = 4;
  int64_t most = 1;
  while (most < kMostSplits && 2 * most <= steps && 2 * most * tiles <= 3 * sm_count) most *= 2;
  Shape splits{steps < kFewestSteps ? 1 : most};
  for (const int64_t other : Shape{most, most / 2, 1})
    find_or_add(splits, std::max<int64_t>(other, 1));
  return splits;
}

bool is_attention_of_few_queries(const KernelRequest& request) {
  if (!is_attention(request) || AttentionOperands(request).skipped) return false;
  const loop::Attention a = *codegen::as_attention(request.contraction());
  return request.sampled(a.queries) == 1 ||
         request.sampled(a.queries * a.heads_per_key()) <= kDecodingRows;
}

OrDeclined<Candidates> decoding_attention_candidates(const KernelRequest& request) {
  const Architecture& architecture = request.target.architecture;
  if (!architecture.has.cp_async) return decline("{} has no cp.async", architecture.name());
  const AttentionOperands operands(request);
  const loop::Attention& a = operands.attention;
  if (const auto declined = operands.why_no_tensor_cores()) return *declined;
  if (!a.heads_per_key().is_constant())
    return decline("the number of heads that share their keys, {}, varies", a.heads_per_key());
  const int limit = request.target.shared_bytes_per_block();
  DecodingConfig c;
  if (decoding_shared_bytes(operands, c) > limit / 2) c.warp_keys = 16;
  if (operands.value_parts() > 1 || decoding_shared_bytes(operands, c) > limit) {
    return decline("no tile for heads of {} and {} fits in an SM", a.depth, a.value_depth);
  }
  const int64_t steps = ceil_div(request.sampled(a.keys), int64_t{kDecodingWarps} * c.warp_keys);
  return transformed(
      shortlist_splits(request.sampled(decoding_tiles(a)), steps, request.target.sm_count),
      [&](int64_t splits) {
        return Candidate{[=] {
          return make_decoding_attention(request, operands,
                                         {c.warp_keys, static_cast<int>(splits)});
        }};
      });
}

}  // namespace

const Family kDecodingAttention{.name = "attention/decoding",
                                .applies = is_attention_of_few_queries,
                                .candidates = decoding_attention_candidates};

}  // namespace taut::cuda

// The host side of mma_attention.cuh.
#include "backends/cuda/families/attention/operands.h"
#include "backends/cuda/families/generic/generic.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

/// As the kernel lays it out: the queries, two stages of keys, values and biases, and the range of
/// keys.
int mma_shared_bytes(const AttentionOperands& operands, const AttentionTiling& tiling) {
  const int key = operands.padded_pitch(operands.depth());
  return 8 + tiling.block_rows() * key +
         2 * tiling.block_keys * (key + operands.padded_pitch(operands.value_depth()) + 4);
}

plan::Variant make_mma_attention(const KernelRequest& request, const AttentionOperands& operands,
                                 const AttentionTiling& tiling) {
  KernelSource source = operands.source(
      request, "backends/cuda/families/attention/mma_attention.cuh", tiling.block_keys);
  tiling.write(source);
  const bool is_true_float32 = operands.is_true_float32(request);
  source.constant("kIsTrueFloat32", is_true_float32);
  const KernelStep launch{.name = "taut_attention",
                          .blocks = operands.tiles(tiling.block_rows()),
                          .threads = 32 * tiling.warps,
                          .shared_bytes = mma_shared_bytes(operands, tiling)};
  const KernelStep step = source.compile(launch, "mma_attention(problem)");
  const std::string name = format("mma attention, {} warps of {} queries by {} keys ", tiling.warps,
                                  tiling.warp_rows, tiling.block_keys);
  return with_tail(
      request, name,
      estimated_step(request, step, tensor_core_cost(request, is_true_float32 ? 0.15 : 0.4)),
      operands.split);
}

/// The first is the likeliest. The others take more queries where the device is full anyway, and
/// more keys where it is not.
std::vector<AttentionTiling> half_tilings(int depth, bool fills_device) {
  if (depth > 128)
    return {{.warps = 4, .warp_rows = 16, .block_keys = 32},
            {.warps = 2, .warp_rows = 16, .block_keys = 32}};
  std::vector<AttentionTiling> tilings{{.warps = 4, .warp_rows = 16, .block_keys = 64}};
  if (fills_device) {
    tilings.push_back({.warps = 4, .warp_rows = 32, .block_keys = 64});
    tilings.push_back({.warps = 4, .warp_rows = 32, .block_keys = 32});
  } else {
    tilings.push_back({.warps = 4, .warp_rows = 16, .block_keys = 128});
    tilings.push_back({.warps = 2, .warp_rows = 16, .block_keys = 128});
  }
  std::erase_if(tilings, [&](const AttentionTiling& tiling) {
    return tiling.warp_rows / 16 * (tiling.block_keys / 2 + depth * 3 / 4) > 176;  // registers
  });
  return tilings;
}

std::vector<AttentionTiling> float_tilings(int depth, bool fills_device) {
  const AttentionTiling usual{.warps = 4, .warp_rows = 16, .block_keys = 32};
  if (depth > 80) return {usual, {.warps = 4, .warp_rows = 16, .block_keys = 16}};
  if (fills_device) return {{.warps = 4, .warp_rows = 32, .block_keys = 32}, usual};
  return {usual, {.warps = 2, .warp_rows = 16, .block_keys = 64}};
}

OrDeclined<Candidates> mma_attention_candidates(const KernelRequest& request) {
  const Architecture& architecture = request.target.architecture;
  const AttentionOperands operands(request);
  if (!architecture.has.ampere_math && operands.attention.type != DataType::float16)
    return decline("the tensor cores of {} do not take {}", architecture.name(),
                   operands.attention.type);
  if (const auto declined = operands.why_no_tensor_cores()) return *declined;
  const int depth = std::max(operands.depth(), operands.value_depth());
  if (depth > kLargestWholeHead)
    return decline("the head size {} is more than {}", depth, kLargestWholeHead);
  const bool fills_device = request.sampled(operands.tiles(64)) >= 2 * request.target.sm_count;
  std::vector<AttentionTiling> tilings = is_half(operands.attention.type)
                                             ? half_tilings(depth, fills_device)
                                             : float_tilings(depth, fills_device);
  const auto is_too_large = [&](const AttentionTiling& tiling) {
    return mma_shared_bytes(operands, tiling) > request.target.shared_bytes_per_block();
  };
  std::erase_if(tilings, is_too_large);
  for (const int keys : {32, 16}) {
    const AttentionTiling smaller{.warps = 4, .warp_rows = 16, .block_keys = keys};
    if (tilings.empty() && !is_too_large(smaller)) tilings = {smaller};
  }
  if (tilings.empty()) {
    return decline("no tile for heads of {} and {} fits in an SM", operands.depth(),
                   operands.value_depth());
  }
  return transformed(tilings, [&](const AttentionTiling& tiling) {
    return Candidate{[=] { return make_mma_attention(request, operands, tiling); }};
  });
}

}  // namespace

const Family kMmaAttention{.name = "attention/mma",
                           .applies = is_attention,
                           .candidates = mma_attention_candidates,
                           .skips_padding = true};

}  // namespace taut::cuda

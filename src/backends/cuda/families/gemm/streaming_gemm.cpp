// The host side of streaming_gemm.cuh.
#include "backends/cuda/families/gemm/stage_rows.h"
#include "backends/cuda/families/gemm/streaming_config.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

plan::Variant make_streaming_gemm(const KernelRequest& request, const GemmOperands& operands,
                                  const streaming::Config& c) {
  KernelSource source(request, "backends/cuda/families/gemm/streaming_gemm.cuh");
  if (c.block_tiles * c.steps > c.stages) source.define("TAUT_STREAMS_WEIGHTS", 1);
  operands.write(source);
  source.constant(
      "kConfig",
      format("streaming::Config{{.rows = {}, .pitch = {}, .block_tiles = {}, .split_k = {}, "
             ".steps = {}, .lines = {}, .stages = {}, .uses_tma = {}}}",
             c.rows, c.pitch, c.block_tiles, c.split_k, c.steps, c.lines, c.stages, c.uses_tma));
  operands.w.write(source, "w", source.input(operands.w.buffer, operands.type));
  if (c.pitch > 0) {
    write_stage_rows(source, operands, {streaming::kThreads, c.rows, c.pitch});
  } else {
    operands.a.write(source, "a", source.input(operands.a.buffer, operands.type));
  }
  write_vector_epilogue(source, request, operands.sizes(), 1);
  const int columns = c.block_tiles * streaming::kTileColumns;
  const KernelStep launch{
      .name = "taut_streaming_gemm",
      .blocks = ceil_div(operands.m, c.rows) * ceil_div(operands.n, columns) * c.split_k,
      .threads = streaming::kThreads,
      .shared_bytes = c.shared_bytes(),
      .cluster = c.split_k,
      .shares_sm = true};
  return {format("streaming, {} rows by {} columns, {} stages{}", c.rows, columns, c.stages,
                 c.split_k > 1 ? format(", K split {} ways", c.split_k) : ""),
          {estimated_step(request, source.compile(launch, "streaming::run(problem)", 2),
                          tensor_core_cost(request, 0.1))}};
}

/// Completes a configuration that has its rows and its split. Nothing if it does not fit an SM.
std::optional<streaming::Config> fitted(streaming::Config c, const GemmOperands& operands,
                                        const TargetGpu& target, int static_bytes) {
  constexpr int kMostStages = 12, kMostInboxPasses = 8;
  constexpr int kMostHeldLines = 4;  // of 16 rows, which take 64 registers
  constexpr int kDriverBytes = 1024;
  const Architecture& architecture = target.architecture;
  const int whole = target.shared_bytes_per_block();
  const int half = std::min(whole, architecture.shared_kb_per_sm * 512 - kDriverBytes);
  const int64_t warp_lines =
      ceil_div(operands.channels, int64_t{streaming::kLineLength} * streaming::kWarps * c.split_k);
  const int most_lines = whole > (64 << 10) ? 4 : 2;  // a line takes 8 kB of each stage
  c.steps = static_cast<int>(ceil_div(warp_lines, most_lines));
  c.lines = static_cast<int>(ceil_div(warp_lines, c.steps));
  if (int64_t{c.split_k - 1} * c.steps * c.step_length() >= operands.channels)
    return {};  // a block would have nothing to do
  if (c.pitch == 0 && ceil_div(c.rows, 8) * c.steps * c.lines > int64_t{2} * kMostHeldLines)
    return {};

  const auto tiles_of_each = [&](int64_t blocks) {
    return static_cast<int>(
        ceil_div(operands.n, streaming::kTileColumns * std::max<int64_t>(blocks / c.split_k, 1)));
  };
  // A block for each SM is enough if its stages hold all its weights. Otherwise they must fill the
  // SMs: started beside another kernel's, some would share an SM, and take half as long again.
  c.block_tiles = tiles_of_each(target.sm_count);
  if (int64_t{c.block_tiles} * c.steps * c.stage_bytes() > half)
    c.block_tiles = tiles_of_each(int64_t{2} * target.sm_count);
  if (c.split_k > 1) c.block_tiles = std::min(c.block_tiles, kMostInboxPasses * c.pass_tiles());

  const int most = std::min(c.block_tiles * c.steps, kMostStages);
  for (const int bytes : {half, whole}) {
    for (c.stages = most; c.stages >= std::min(most, 2); --c.stages) {
      if (c.shared_bytes() + static_bytes <= bytes) return c;
    }
  }
  return {};
}

bool is_matmul_of_few_rows(const KernelRequest& request) {
  const ir::Value dot = request.contraction();
  return ir::is_any<ir::op::Dot>(dot) && is_half(dot.operand().element()) &&
         dot.operand(1).rank() == 2 && !find_packed_weights(dot) &&
         request.sampled(dot_sizes(dot).m) <= streaming::kMostRows;
}

OrDeclined<Candidates> streaming_gemm_candidates(const KernelRequest& request) {
  constexpr int64_t kShortestK = 256, kLongestK = 1 << 16;
  constexpr int kNormBytes = 1024;  // for its partial totals
  const TargetGpu& target = request.target;
  const auto operands = as_gemm(request.contraction());
  if (!operands) return operands.declined();
  if (!request.problem.is_weight[operands->w.buffer] || operands->w.transposed)
    return decline("the right operand is not constant weights");
  const int64_t k = operands->channels;
  if (k < kShortestK || k > kLongestK)
    return decline("K = {} is not from {} to {}", k, kShortestK, kLongestK);

  const streaming::Config base{
      .rows = static_cast<int>(std::bit_ceil<std::uint64_t>(request.sampled(operands->m))),
      .uses_tma = target.architecture.has.tma};
  Candidates found;
  const auto offer = [&](const streaming::Config& start, int static_bytes) {
    if (const auto c = fitted(start, *operands, target, static_bytes))
      found.push_back({[=] { return make_streaming_gemm(request, *operands, *c); }});
  };
  // Each block loads its part of X, so with many rows a smaller part is worth trying too.
  const int most_split = target.architecture.has.clusters ? kMostBlocksPerCluster : 1;
  const bool is_in_memory =
      !codegen::find_prologue(request.contraction()) && !operands->a.transposed;
  streaming::Config held = base;
  for (; is_in_memory && held.split_k <= most_split && length(found) < (base.rows > 4 ? 2 : 1) &&
         held.split_k * kShortestK <= k;
       held.split_k *= 2)
    offer(held, 0);
  if (found.empty()) {
    streaming::Config staged = base;
    staged.pitch = static_cast<int>(round_up(k, 64) + 32);  // two rows cover all banks
    offer(staged, codegen::has_reduction(request.fusion()) ? kNormBytes : 0);
  }
  if (found.empty()) return decline("{} rows of K = {} do not fit in an SM", base.rows, k);
  return found;
}

}  // namespace

const Family kStreamingGemm{.name = "gemm/streaming",
                            .applies = is_matmul_of_few_rows,
                            .candidates = streaming_gemm_candidates,
                            .computes_prologue = true};

}  // namespace taut::cuda

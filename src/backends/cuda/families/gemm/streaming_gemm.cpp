// The host side of streaming_gemm.cuh.
#include "backends/cuda/compile/loop_kernel.h"
#include "backends/cuda/families/gemm/operands.h"
#include "backends/cuda/families/gemm/streaming_config.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

void write_stage_rows(KernelSource& source, const GemmOperands& operands,
                      const streaming::Config& c) {
  constexpr int kLanes = 8, kMostVectors = 8;
  const int group_size = streaming::kThreads / c.rows;
  const auto vectors = static_cast<int>(ceil_div(operands.channels / kLanes, group_size));
  source.line("TAUT_DEVICE void stage_rows(Element* own, Index first_row) const {{");
  write_loop_body(source,
                  codegen::lower_rows(operands.contraction, KernelSource::kOwnMemory, c.pitch),
                  {.lanes = kLanes,
                   .group_size = group_size,
                   .threads = streaming::kThreads,
                   .cached_vectors = vectors <= kMostVectors ? vectors : 0});
  source.line("}}");
}

plan::Variant make_streaming_gemm(const KernelRequest& request, const GemmOperands& operands,
                                  const streaming::Config& c) {
  KernelSource source(request, "backends/cuda/families/gemm/streaming_gemm.cuh");
  source.define("TAUT_STREAMS_WEIGHTS", 1);
  operands.write(source);
  source.constant(
      "kConfig",
      format("streaming::Config{{.rows = {}, .pitch = {}, .block_columns = {}, .stages = {}}}",
             c.rows, c.pitch, c.block_columns, c.stages));
  operands.w.write(source, "w", source.input(operands.w.buffer, operands.type));
  write_stage_rows(source, operands, c);
  write_vector_epilogue(source, request, operands.sizes(), 1);
  const KernelStep launch{
      .name = "taut_streaming_gemm",
      .blocks = ceil_div(operands.m, c.rows) * ceil_div(operands.n, c.block_columns),
      .threads = streaming::kThreads,
      .shared_bytes = c.shared_bytes()};
  // Registers for two blocks, so that the next matmul's can start beside it.
  return {format("streaming, {} rows by {} columns, {} stages", c.rows, c.block_columns, c.stages),
          {estimated_step(request, source.compile(launch, "streaming::run(problem)", 2),
                          tensor_core_cost(request, 0.1))}};
}

bool is_matmul_of_few_rows(const KernelRequest& request) {
  const ir::Value dot = request.contraction();
  return ir::is_any<ir::op::Dot>(dot) && is_half(dot.operand().element()) &&
         dot.operand(1).rank() == 2 && !find_packed_weights(dot) &&
         request.sampled(dot_sizes(dot).m) <= streaming::kMostRows;
}

OrDeclined<Candidates> streaming_gemm_candidates(const KernelRequest& request) {
  constexpr int64_t kShortestK = 256, kLongestK = 1 << 16;
  constexpr int kFewestStages = 3, kMostStages = 8;
  constexpr int kReservedBytes = 2048;  // by the driver, and for a norm's partial totals
  const TargetGpu& target = request.target;
  if (!target.architecture.has.cp_async)
    return decline("{} has no cp.async", target.architecture.name());
  const auto operands = as_gemm(request.contraction());
  if (!operands) return operands.declined();
  if (!request.problem.is_weight[operands->w.buffer] || operands->w.transposed)
    return decline("the right operand is not constant weights");
  const int64_t k = operands->channels;
  if (k < kShortestK || k > kLongestK)
    return decline("K = {} is not from {} to {}", k, kShortestK, kLongestK);

  streaming::Config c{
      .rows = static_cast<int>(std::bit_ceil<std::uint64_t>(request.sampled(operands->m))),
      .pitch = static_cast<int>(round_up(k, 64) + 32),  // two rows cover all banks
      .block_columns = static_cast<int>(round_up(ceil_div(operands->n, target.sm_count), 8)),
      .stages = 0};
  const int fixed_bytes = c.shared_bytes() + kReservedBytes;
  const auto steps = static_cast<int>(std::clamp<int64_t>(
      ceil_div(c.block_columns, streaming::kTileColumns) * ceil_div(k, streaming::kStepLength),
      kFewestStages, kMostStages));
  // Half an SM leaves room for the next matmul to fill its ring meanwhile.
  const int whole = target.shared_bytes_per_block();
  for (const int bytes : {target.architecture.has.dependent_launch ? whole / 2 : whole, whole}) {
    c.stages = std::min((bytes - fixed_bytes) / streaming::kStageBytes, steps);
    if (c.stages >= kFewestStages)
      return Candidates{{[=] { return make_streaming_gemm(request, *operands, c); }}};
  }
  return decline("{} rows of K = {} do not fit in shared memory", c.rows, k);
}

}  // namespace

const Family kStreamingGemm{.name = "gemm/streaming",
                            .applies = is_matmul_of_few_rows,
                            .candidates = streaming_gemm_candidates,
                            .computes_prologue = true};

}  // namespace taut::cuda

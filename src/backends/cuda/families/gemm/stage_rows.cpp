#include "backends/cuda/families/gemm/stage_rows.h"

#include "backends/cuda/compile/loop_kernel.h"

namespace taut::cuda {

void write_stage_rows(KernelSource& source, const GemmOperands& operands, const StagedRows& part) {
  constexpr int kLanes = 8, kMostVectors = 8;
  constexpr int kStartVariable = 20;
  const int64_t span = std::min(part.span, operands.channels);
  const int group_size = part.threads / part.rows;
  const auto vectors = static_cast<int>(ceil_div(span / kLanes, group_size));
  source.line(
      "TAUT_DEVICE void stage_rows(Element* own, Index first_row, Index first_k = 0) const {{");
  // The streamed weights have pushed a norm's scale and a bias out of L2, and they are read late.
  for (int buffer = 0; const ir::Value input : operands.contraction.graph().inputs()) {
    constexpr int64_t kMostBytes = 32 << 10;
    if (const Dim bytes = input.type().bytes();
        source.is_weight(buffer) && bytes.max() <= kMostBytes)
      source.line("  prefetch_weights({}, {});", source.input(buffer, input.element()), bytes);
    ++buffer;
  }
  loop::Nest nest = codegen::lower_rows(operands.contraction, KernelSource::kOwnMemory, part.pitch);
  if (span < operands.channels) {
    const int last = length(nest.axes) - 1;
    const Dim whole = nest.variable(last);
    const Dim start = Dim::index(kStartVariable, (operands.channels - span) / kLanes + 1);
    source.name(start, format("quotient(first_k, Index({}))", kLanes));
    nest.axes[last].extent = span;
    substitute(nest, {{whole, start * kLanes + nest.variable(last)}});
  }
  write_loop_body(source, nest,
                  {.lanes = kLanes,
                   .group_size = group_size,
                   .threads = part.threads,
                   .cached_vectors = vectors <= kMostVectors ? vectors : 0});
  source.line("}}");
}

}  // namespace taut::cuda

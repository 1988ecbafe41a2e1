// The host side of expansion.cuh.
#include "backends/cuda/families/expansion/depthwise_chain.h"
#include "backends/cuda/families/expansion/shortlist.h"
#include "backends/cuda/families/gemm/operands.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

using expansion::Config;

int64_t row_bytes(const GemmOperands& gemm) { return gemm.channels * element_bytes(gemm.type); }

std::optional<GemmOperands> as_pointwise(const TargetGpu& target, const ir::Node& node) {
  constexpr int64_t kLongestRow = 512;  // in bytes, since a thread holds a part of two in registers
  const ir::Value contraction = codegen::find_contraction(fusion_of(node));
  if (!ir::is_any<ir::op::Dot, ir::op::Conv>(contraction) || !codegen::as_matmul(contraction) ||
      codegen::operand_scratch_buffers(contraction) > 0)
    return std::nullopt;
  const auto gemm = as_gemm(contraction);
  if (!gemm || gemm->batch != 1 || gemm->a.transposed || gemm->w.transposed ||
      row_bytes(*gemm) > kLongestRow)
    return std::nullopt;
  const bool has_mma =
      gemm->type == DataType::float16 ||
      ((is_half(gemm->type) || is_quantized(gemm->type)) && target.architecture.has.ampere_math);
  return has_mma ? std::optional(*gemm) : std::nullopt;
}

/// The kernel saves a launch, and writing and reading the wide image. That is worth less than its
/// FMAs and its loads of weights cost if the image is too large for latency to matter, and stays in
/// L2.
bool is_worth_joining(const GemmOperands& gemm, const loop::Convolution& conv) {
  constexpr int64_t kFewElements = 2 << 20, kCachedElements = 10 << 20, kLongRow = 256;
  const int64_t elements = optimum(product(conv.input_shape));
  const bool has_many_taps =
      product(conv.window.size).min() > 16 && conv.window.strides == Shape{1, 1};
  return elements <= kFewElements || elements > kCachedElements ||
         (!has_many_taps && row_bytes(gemm) <= kLongRow);
}

ir::Chain find_expansion(const TargetGpu& target, ir::Node& first, const ir::Readers& readers) {
  const auto gemm = as_pointwise(target, first);
  const ir::Chain chain = gemm ? find_depthwise_chain(target, first, readers) : ir::Chain();
  if (chain.empty()) return {};
  const loop::Convolution conv = depthwise_of(chain);
  const auto configs =
      shortlist_expansions(target, conv, row_bytes(*gemm), [](Dim size) { return optimum(size); });
  return is_worth_joining(*gemm, conv) && !configs.empty() ? chain : ir::Chain();
}

KernelStep compile_expansion(const DepthwiseChain& chain, GemmOperands gemm, const Config& c,
                             const std::function<void(KernelSource&)>& write_depthwise) {
  KernelSource source(chain.request(), "backends/cuda/families/expansion/expansion.cuh");
  source.define("TAUT_SILU_BY_TANH", 1);
  write_depthwise(source);
  source.line("using Element = {};", short_name(gemm.type));
  source.line("using Accumulator = {};", short_name(accumulator_type(gemm.type)));
  source.constant("kConfig", format("expansion::Config{{kWindow, {}, {}, {}}}", c.chunks, c.warps,
                                    c.patch_height));
  source.constant("kConstantWeights", chain.has_constant_weights(gemm.a.buffer));
  for (int* buffer : {&gemm.a.buffer, &gemm.w.buffer}) *buffer = chain.first().buffers[*buffer];
  gemm.write_addresses(source);
  const Dims& shape = chain.conv().result_shape;
  const KernelStep launch{.name = "taut_expansion",
                          .blocks = shape[0] * ceil_div(shape[1], c.channels()) *
                                    ceil_div(shape[2], c.window.strip_height) *
                                    ceil_div(shape[3], c.window.results()),
                          .threads = 32 * c.warps,
                          .shared_bytes = c.shared_bytes()};
  return source.compile(launch, "expansion::run(problem)", blocks_per_sm(c));
}

OrDeclined<Candidates> expansion_candidates(const KernelRequest& request) {
  const DepthwiseChain chain(request);
  const GemmOperands gemm = *as_pointwise(request.target, *ir::links_of(request.fusion())[0]);
  const std::vector<Config> configs =
      shortlist_expansions(request.target, chain.conv(), row_bytes(gemm),
                           [&](Dim size) { return request.sampled(size); });
  return chain.candidates(transformed(configs, [&](const Config& c) {
    return DepthwiseChain::Kernel{
        format("expansion and depthwise, {}x{} pixels by {} channels", c.window.strip_height,
               c.window.results(), c.channels()),
        c.window, [=](const auto& write) { return compile_expansion(chain, gemm, c, write); }};
  }));
}

}  // namespace

const Family kExpansion{
    .name = "expansion", .candidates = expansion_candidates, .find_chain = find_expansion};

}  // namespace taut::cuda

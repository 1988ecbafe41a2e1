// The host side of expansion.cuh. A chain may go on through a squeeze-and-excite block, whose kernel
// then pools the tiles' sums rather than the image.
#include "backends/cuda/compile/prepared.h"
#include "backends/cuda/compile/window.h"
#include "backends/cuda/families/expansion/shortlist.h"
#include "backends/cuda/families/excitation/excitation.h"
#include "backends/cuda/families/gemm/links.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

using expansion::Config;

enum LinkNumber : std::uint8_t { kPointwise, kDepthwiseLink, kPool };

bool stores_densely(const ir::Node& node) {
  const ir::Value contraction = codegen::find_contraction(fusion_of(node));
  const loop::Nest epilogue = codegen::lower_epilogue(fusion_of(node));
  return node.results.size() == 1 && is_half(node.results[0].type.element) &&
         epilogue.first_store().position == codegen::dense_position(contraction);
}

bool has_channel_epilogue(const ir::Node& node) {
  return is_channel_epilogue(codegen::lower_epilogue(fusion_of(node)),
                             codegen::find_contraction(fusion_of(node)));
}

std::optional<GemmOperands> as_pointwise(const ir::Node& node) {
  constexpr int64_t kLongestK = 256;
  const ir::Value contraction = codegen::find_contraction(fusion_of(node));
  if (!ir::is_any<ir::op::Dot, ir::op::Conv>(contraction) || !codegen::as_matmul(contraction) ||
      codegen::operand_scratch_buffers(contraction) > 0)
    return std::nullopt;
  const auto gemm = as_gemm(contraction);
  if (!gemm || !is_half(gemm->type) || gemm->batch != 1 || gemm->a.transposed ||
      gemm->w.transposed || gemm->channels > kLongestK || gemm->n % 8 != 0 ||
      !stores_densely(node) || !has_channel_epilogue(node))
    return std::nullopt;
  return *gemm;
}

std::optional<loop::Convolution> as_depthwise(const ir::Node& node) {
  const ir::Value contraction = codegen::find_contraction(fusion_of(node));
  if (!ir::is_any<ir::op::Conv>(contraction) || !is_depthwise(contraction) ||
      contraction.rank() != 4 || !has_channel_epilogue(node))
    return std::nullopt;
  const loop::Convolution conv = *codegen::as_convolution(contraction);
  const ir::Window& window = conv.window;
  const auto is_usual = [&](int axis) {
    const Dim size = window.size[axis];
    const auto is_short = [&](Dim padding) {
      return padding.min() >= 0 && padding.max() < size.min();
    };
    return size.is_constant() && size.min() >= 2 && size.max() <= 5 && window.strides[axis] <= 2 &&
           window.dilations[axis] == 1 && is_short(window.pad_before[axis]) &&
           is_short(window.pad_after[axis]) && conv.input_shape[2 + axis].min() > 0;
  };
  return is_usual(0) && is_usual(1) ? std::optional(conv) : std::nullopt;
}

ir::Chain find_expansion(const TargetGpu& target, ir::Node& first, const ir::Readers& readers) {
  ir::Node* const second = readers.sole_reader(first);
  const auto conv = second != nullptr ? as_depthwise(*second) : std::nullopt;
  const auto gemm = conv ? as_pointwise(first) : std::nullopt;
  if (!gemm || conv->type != gemm->type || second->operands[conv->input] != first.result() ||
      conv->weights == conv->input || conv->channels() != gemm->n ||
      product(conv->input_shape) != gemm->m * gemm->n ||
      std::ranges::count(codegen::lower_epilogue(fusion_of(*second)).code, conv->input,
                         &loop::Instruction::buffer) > 0 ||
      (gemm->type == DataType::bfloat16 && !target.architecture.has.ampere_math) ||
      shortlist_expansions(target, *conv, gemm->channels, [](Dim x) { return optimum(x); }).empty())
    return {};
  const ir::Chain pair{&first, second};
  if (!stores_densely(*second)) return pair;
  for (ir::Node* const reader : readers.of(second->result())) {
    const ir::Chain rest = reader != nullptr ? find_excitation(target, *reader, readers, true)
                                             : ir::Chain();
    if (rest.empty()) continue;
    const GlobalPool pool = match_excitation(*reader, readers)->pool;
    if (pool.channels == gemm->n && pool.images == conv->result_shape[0])
      return concatenated(pair, rest);
  }
  return pair;
}

struct Expansion {
  KernelRequest request;
  std::vector<builder::Link> links = links_of(request.problem);
  ir::Value pointwise = codegen::find_contraction(links[kPointwise].problem.fusion);
  ir::Value depthwise = codegen::find_contraction(links[kDepthwiseLink].problem.fusion);
  loop::Convolution conv = *codegen::as_convolution(depthwise);

  bool pools() const { return length(links) > kPool; }
  Dim tiles_y(const Config& c) const {
    return ceil_div(conv.result_shape[2], c.window.strip_height);
  }
  Dim tiles_x(const Config& c) const { return ceil_div(conv.result_shape[3], c.window.results()); }

  /// The pool's sums go to the buffer `sums`, if there is one.
  plan::Step make_step(const Config& c, int sums) const {
    GemmOperands gemm = *as_gemm(pointwise);
    const bool has_constant_weights = std::ranges::all_of(
        std::array{std::pair{kPointwise, gemm.a.buffer}, std::pair{kDepthwiseLink, conv.input}},
        [&](auto own) { return links[own.first].reads_only_weights_beside(own.second); });
    for (int* buffer : {&gemm.a.buffer, &gemm.w.buffer})
      *buffer = links[kPointwise].buffers[*buffer];

    KernelSource source(request, "backends/cuda/families/expansion/expansion.cuh");
    source.define("TAUT_SILU_BY_TANH", 1);
    source.line("using Element = {};", short_name(conv.type));
    source.constant("kConfig", format("expansion::Config{{{}, {}, {}, {}}}",
                                      window_literal(c.window), c.k, c.warps, c.patch_height));
    source.line("static constexpr int kChannels = {};", gemm.n);
    source.constant("kConstantWeights", has_constant_weights);
    source.constant("kSums", pools());
    if (pools()) source.address_function("sums", source.output(sums, DataType::float32));
    write_window(source, conv);
    source.size_function("tiles_y", tiles_y(c));
    source.size_function("tiles_x", tiles_x(c));
    gemm.write_addresses(source);
    source.address_function("filters",
                            source.input(links[kDepthwiseLink].buffers[conv.weights], conv.type));
    const auto epilogue = [&](LinkNumber link) {
      return links[link].renumbered(codegen::lower_epilogue(links[link].problem.fusion));
    };
    write_channel_epilogue(source, "prepare_expanded", epilogue(kPointwise), pointwise, 2, false);
    write_channel_epilogue(source, "prepare_result", epilogue(kDepthwiseLink), depthwise, 2, true);
    const KernelStep launch{.name = "taut_expansion",
                            .blocks = conv.result_shape[0] * tiles_y(c) * tiles_x(c) *
                                      ceil_div(gemm.n, c.channels()),
                            .threads = 32 * c.warps,
                            .shared_bytes = c.shared_bytes()};
    const KernelCost cost{.memory_bytes = ideal_cost(request).memory_bytes,
                          .operations = static_cast<double>(
                              request.sampled(codegen::multiplications_in(depthwise)) +
                              8 * request.sampled(product(conv.input_shape))),
                          .efficiency = 0.6};
    return estimated_step(request,
                          source.compile(launch, "expansion::run(problem)", blocks_per_sm(c)), cost);
  }

  plan::Variant make(const Config& c, const std::optional<excitation::Config>& excitation) const {
    plan::Variant variant{
        format("expansion and depthwise, {}x{} pixels by {} channels", c.window.strip_height,
               c.window.results(), c.channels()),
        {},
        intermediate_bytes(request, {links[kDepthwiseLink].buffers.back()})};
    const PartialSums sums{first_intermediate(request) + length(variant.scratch_bytes),
                           tiles_y(c) * tiles_x(c)};
    variant.steps = {make_step(c, sums.buffer)};
    if (excitation) {
      variant.scratch_bytes.push_back(conv.result_shape[0] * sums.parts * conv.channels() *
                                      element_bytes(DataType::float32));
      variant.name += ", then " + to_string(*excitation);
      variant.steps.push_back(make_excitation_step(request, kPool, *excitation, sums));
    }
    return variant;
  }
};

OrDeclined<Candidates> expansion_candidates(const KernelRequest& request) {
  const auto chain = std::make_shared<const Expansion>(Expansion{request});
  const std::vector<Config> configs =
      shortlist_expansions(request.target, chain->conv, as_gemm(chain->pointwise)->channels,
                           [&](Dim size) { return request.sampled(size); });
  std::vector<std::optional<excitation::Config>> excitations{std::nullopt};
  if (chain->pools()) {
    const auto own = shortlist_excitations(request, kPool);
    excitations.assign(own.begin(), own.end());
  }
  Candidates candidates;
  for (const auto& [first, last] : builder::one_at_a_time(length(configs), length(excitations))) {
    candidates.push_back(
        {[chain, c = configs[first], rest = excitations[last]] { return chain->make(c, rest); }});
  }
  return candidates;
}

}  // namespace

const Family kExpansion{.name = "expansion",
                        .candidates = expansion_candidates,
                        .find_chain = find_expansion};

}  // namespace taut::cuda

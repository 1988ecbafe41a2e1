// A stem and the depthwise convolution after it, as MobileNets begin: stem/strips.cuh with
// device/depthwise_strip.cuh.
#include "backends/cuda/families/expansion/depthwise_chain.h"
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/stem/stem.h"
#include "backends/cuda/families/stem/strip_shortlist.h"

namespace taut::cuda {
namespace {

std::vector<StripStemConfig> shortlist_after_stem(const TargetGpu& target, const ir::Chain& chain,
                                                  const std::function<int64_t(Dim)>& size_of) {
  return shortlist_strip_stems(target, codegen::find_contraction(fusion_of(*chain[0])),
                               codegen::find_contraction(fusion_of(*chain[1])), size_of);
}

ir::Chain find_stem_expansion(const TargetGpu& target, ir::Node& first,
                              const ir::Readers& readers) {
  const ir::Value conv = codegen::find_contraction(fusion_of(first));
  const ir::Chain chain =
      conv && is_stem(conv) ? find_depthwise_chain(target, first, readers) : ir::Chain();
  return chain.empty() || depthwise_of(chain).input_shape != conv.shape() ||
                 shortlist_after_stem(target, chain, [](Dim size) { return optimum(size); }).empty()
             ? ir::Chain()
             : chain;
}

KernelStep compile_stem_expansion(const DepthwiseChain& chain, const StripStemConfig& c,
                                  const std::function<void(KernelSource&)>& write_depthwise) {
  const Stem stem(chain.first());
  KernelSource source(chain.request(), "backends/cuda/families/stem/strips.cuh");
  source.define("TAUT_SILU_BY_TANH", 1);
  source.include("backends/cuda/device/depthwise_strip.cuh");
  const Dims& shape = chain.conv().result_shape;
  const KernelStep launch{.name = "taut_stem_expansion",
                          .blocks = stem.write(source, c.stem, c.tiles_y(shape), c.tiles_x(shape)),
                          .threads = 32 * c.stem.warps,
                          .shared_bytes = c.shared_bytes(),
                          .persistent = true};
  source.begin_part("Depthwise");
  write_depthwise(source);
  return source.compile(launch,
                        "stem::run_strips<DepthwiseStrip<Depthwise>>(problem, static_cast<const "
                        "Depthwise&>(problem))",
                        c.blocks_per_sm());
}

OrDeclined<Candidates> stem_expansion_candidates(const KernelRequest& request) {
  const DepthwiseChain chain(request);
  const auto configs = shortlist_after_stem(request.target, ir::links_of(request.fusion()),
                                            [&](Dim size) { return request.sampled(size); });
  return chain.candidates(transformed(configs, [&](const StripStemConfig& c) {
    return DepthwiseChain::Kernel{
        format("stem and depthwise, {}x{} pixels a warp", c.window.strip_height,
               c.window.results()),
        c.window, [=](const auto& write) { return compile_stem_expansion(chain, c, write); }};
  }));
}

}  // namespace

const Family kStemExpansion{.name = "expansion/stem",
                            .candidates = stem_expansion_candidates,
                            .find_chain = find_stem_expansion};

}  // namespace taut::cuda

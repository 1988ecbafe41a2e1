// The host side of strips.cuh and wgmma_stem.cuh.
#include "backends/cuda/compile/prepared.h"
#include "backends/cuda/compile/window.h"
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/stem/stem.h"
#include "backends/cuda/families/stem/strip_shortlist.h"
#include "builder/chains.h"
#include "codegen/plain_fusions.h"
#include "shape/indexing.h"

namespace taut::cuda {
namespace {

bool is_small(const ir::Window& window, int axis) {
  constexpr int64_t kWidest = 3;
  const Dim size = window.size[axis];
  return can_slide(window, axis) && size.max() <= kWidest && window.strides[axis] >= 2 &&
         window.strides[axis] <= size.max();
}

/// Whether the node starts with a max pool over two axes of the stem's result, and reads that in no
/// other way.
bool pools_stem(const ir::Node& node, ir::Value contraction) {
  const ir::Value pool = codegen::find_pool(fusion_of(node));
  const auto* reduce = pool.as<ir::op::WindowReduce>();
  if (reduce == nullptr || reduce->reduction != ir::Reduction::max || pool.rank() != 4 ||
      pool.operand().shape() != contraction.shape() || fusion_of(node).region->inputs().size() != 1)
    return false;
  const DataType type = node.operands[0].element();
  const loop::Nest epilogue = codegen::lower_after_pool(fusion_of(node));
  return is_small(reduce->window, 0) && is_small(reduce->window, 1) &&
         (is_half(type) || is_quantized(type)) && always_divisible(pool.size(1), 8) &&
         !epilogue.has(loop::Kind::load) && is_channel_epilogue(epilogue, pool) &&
         codegen::input_position(pool.operand(), index_variables(contraction.shape())) ==
             codegen::dense_position(contraction);
}

/// Whether a larger accumulator never gives a smaller result.
bool keeps_order(const loop::Nest& epilogue) {
  using enum ir::Function;
  const std::vector<bool> follows = follows_anchor(epilogue);
  for (int i = 0; const loop::Instruction& code : epilogue.code) {
    if (!follows[i++] || code.has_effect() || code.kind == loop::Kind::anchor ||
        code.kind == loop::Kind::saturate)
      continue;
    const loop::Instruction& last = epilogue.code[code.operands.back()];
    const bool scales_up =
        code.function == multiply && last.kind == loop::Kind::constant && last.real > 0;
    if (code.kind != loop::Kind::map ||
        !(scales_up || contains(std::array{add, relu, min, max}, code.function)))
      return false;
  }
  return true;
}

std::vector<StripStemConfig> shortlist_for(const TargetGpu& target, const ir::Chain& links,
                                           const std::function<int64_t(Dim)>& size_of) {
  return shortlist_strip_stems(target, codegen::find_contraction(fusion_of(*links[0])),
                               codegen::find_pool(fusion_of(*links[1])), size_of);
}

ir::Chain find_pooled_stem(const TargetGpu& target, ir::Node& first, const ir::Readers& readers) {
  const ir::Value contraction = codegen::find_contraction(fusion_of(first));
  ir::Node* const pool = contraction && is_stem(contraction) ? readers.sole_reader(first) : nullptr;
  if (pool == nullptr || !pools_stem(*pool, contraction)) return {};
  const loop::Nest epilogue = codegen::lower_epilogue(fusion_of(first));
  const ir::Chain chain{&first, pool};
  return is_channel_epilogue(epilogue, contraction) &&
                 epilogue.first_store().position == codegen::dense_position(contraction) &&
                 !shortlist_for(target, chain, [](Dim size) { return optimum(size); }).empty()
             ? chain
             : ir::Chain();
}

plan::Variant make_pooled_stem(const KernelRequest& request, const StripStemConfig& c) {
  const std::vector<builder::Link> links = links_of(request.problem);
  const ir::Value contraction = codegen::find_contraction(links[0].problem.fusion);
  const ir::Value pool = codegen::find_pool(links[1].problem.fusion);
  const ir::Window& window = pool.as<ir::op::WindowReduce>()->window;
  const Stem stem(links[0]);
  const loop::Nest epilogue = links[0].renumbered(codegen::lower_epilogue(links[0].problem.fusion));

  KernelSource source(request, c.uses_wgmma ? "backends/cuda/families/stem/wgmma_stem.cuh"
                                            : "backends/cuda/families/stem/strips.cuh");
  if (c.uses_wgmma) source.define("TAUT_WGMMA_N", c.window.columns());
  source.include("backends/cuda/families/stem/max_pool.cuh");
  const Dim tiles = stem.write(source, c.stem, c.tiles_y(pool.shape()), c.tiles_x(pool.shape()));
  source.line("using Stored = {};", short_name(epilogue.first_store().type));
  source.constant("kChecksResult", epilogue.has(loop::Kind::check));
  source.constant("kPool", window_literal(c.window));
  source.constant("kPoolsFirst", keeps_order(epilogue));
  source.constant("kLanes", c.lanes);
  source.size_function("pooled_height", pool.size(2));
  source.size_function("pooled_width", pool.size(3));
  source.size_function("pool_pad_top", window.pad_before[0]);
  source.size_function("pool_pad_left", window.pad_before[1]);
  write_channel_epilogue(source, "prepare_result", epilogue, contraction, c.lanes, false);
  write_channel_epilogue(source, "prepare_pooled",
                         links[1].renumbered(codegen::lower_after_pool(links[1].problem.fusion)),
                         pool, c.lanes, true);
  const KernelStep launch{
      .name = "taut_pooled_stem",
      .blocks = tiles * (c.uses_wgmma ? ceil_div(pool.size(1), c.stem.tile_n) : 1),
      .threads = 32 * c.stem.warps,
      .shared_bytes = c.shared_bytes(),
      .persistent = !c.uses_wgmma};
  const char* call = c.uses_wgmma
                         ? "stem::run_wgmma(problem)"
                         : "stem::run_strips<stem::MaxPoolStrip<Problem>>(problem, problem)";
  return {
      format("{}stem and max pool, {}x{} pixels by {} filters a warp", c.uses_wgmma ? "wgmma " : "",
             c.window.strip_height, c.window.results(), 8 * c.lanes),
      {estimated_step(request, source.compile(launch, call, c.blocks_per_sm()),
                      tensor_core_cost(request, 0.3))}};
}

OrDeclined<Candidates> pooled_stem_candidates(const KernelRequest& request) {
  return transformed(shortlist_for(request.target, ir::links_of(request.fusion()),
                                   [&](Dim size) { return request.sampled(size); }),
                     [&](const StripStemConfig& c) {
                       return Candidate{[=] { return make_pooled_stem(request, c); }};
                     });
}

}  // namespace

const Family kPooledStem{
    .name = "stem/pool", .candidates = pooled_stem_candidates, .find_chain = find_pooled_stem};

}  // namespace taut::cuda

// A stem and the max pool after it, as one kernel of stem.cuh. Tiles overlap as the pool's windows
// do, so some pixels are computed twice, but the convolution's result never reaches memory.
#include "backends/cuda/compile/statements.h"
#include "backends/cuda/families/gemm/operands.h"
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/stem/stem.h"
#include "builder/chains.h"
#include "codegen/plain_fusions.h"
#include "shape/indexing.h"

namespace taut::cuda {
namespace {

bool is_small(const ir::Window& window, int axis) {
  constexpr int64_t kWidest = 3;
  const Dim size = window.size[axis];
  const auto is_short = [&](Dim padding) {
    return padding.min() >= 0 && padding.max() < size.min();
  };
  return size.is_constant() && size.max() <= kWidest && window.dilations[axis] == 1 &&
         window.strides[axis] >= 2 && window.strides[axis] <= size.max() &&
         is_short(window.pad_before[axis]) && is_short(window.pad_after[axis]);
}

/// Over two axes of the stem's result, which like its own is channels-last.
bool is_max_pool(const ir::Node& node, ir::Value contraction) {
  const ir::Value pool = codegen::sole_operation(fusion_of(node));
  const auto* reduce = pool.as<ir::op::WindowReduce>();
  const ir::Type& result = node.results[0].type;
  if (reduce == nullptr || reduce->reduction != ir::Reduction::max || pool.rank() != 4 ||
      pool.operand().shape() != contraction.shape() || result.shape != pool.shape())
    return false;
  const Axes order = ir::channels_last(4);
  const Dims index = index_variables(pool.shape());
  const DataType type = node.operands[0].element();
  return is_small(reduce->window, 0) && is_small(reduce->window, 1) && result.element == type &&
         (is_half(type) || is_quantized(type)) && always_divisible(pool.size(1), 16) &&
         result.offset(index) == flatten(permuted(index, order), permuted(pool.shape(), order)) &&
         codegen::input_position(pool.operand(), index_variables(contraction.shape())) ==
             codegen::dense_position(contraction);
}

Dim tiles_along(ir::Value pool, const stem::Config& c, int axis) {
  return ceil_div(pool.size(axis), axis == 2 ? c.pooled_height() : c.pooled_width());
}

/// For each size of block, the tile of which the fewest cover the result.
std::vector<stem::Config> list_configs(const TargetGpu& target, const ir::Chain& links,
                                       const std::function<int64_t(Dim)>& size_of) {
  const ir::Value pool = codegen::sole_operation(fusion_of(*links[1]));
  const ir::Window& window = pool.as<ir::op::WindowReduce>()->window;
  stem::Config c = Stem(codegen::find_contraction(fusion_of(*links[0]))).config();
  c.pool = {.height = static_cast<int>(window.size[0].offset()),
            .width = static_cast<int>(window.size[1].offset()),
            .stride_y = static_cast<int>(window.strides[0]),
            .stride_x = static_cast<int>(window.strides[1]),
            .element_bytes = element_bytes(links[1]->results[0].type.element)};
  const auto tiles = [&](const stem::Config& x) {
    return size_of(pool.size(0) * tiles_along(pool, x, 2) * tiles_along(pool, x, 3));
  };
  std::vector<stem::Config> best;
  for (const auto& [pixels, warps] : {std::pair{256, 8}, {256, 4}, {128, 4}, {128, 8}}) {
    std::vector<stem::Config> shapes;
    c.warps = warps;
    for (c.tile_height = c.pool.height; c.tile_height * c.pool.width <= pixels;
         c.tile_height += c.pool.stride_y) {
      const int widest = pixels / c.tile_height;
      c.tile_width = widest - (widest - c.pool.width) % c.pool.stride_x;
      if (c.shared_bytes() <= target.shared_bytes_per_block()) shapes.push_back(c);
    }
    if (shapes.empty()) continue;
    best.push_back(std::ranges::min(
        shapes, {}, [&](const stem::Config& x) { return std::pair(tiles(x), x.patch_pixels()); }));
  }
  std::stable_partition(best.begin(), best.end(),
                        [&](const stem::Config& x) { return tiles(x) >= target.sm_count; });
  return best;
}

ir::Chain find_pooled_stem(const TargetGpu& target, ir::Node& first, const ir::Readers& readers) {
  const ir::Value contraction = codegen::find_contraction(fusion_of(first));
  ir::Node* const pool = contraction && is_stem(contraction) ? readers.sole_reader(first) : nullptr;
  if (pool == nullptr || !is_max_pool(*pool, contraction)) return {};
  const loop::Nest epilogue = codegen::lower_epilogue(fusion_of(first));
  const bool is_dense =
      std::ranges::find(epilogue.code, loop::Kind::store, &loop::Instruction::kind)->position ==
      codegen::dense_position(contraction);
  const ir::Chain chain{&first, pool};
  return is_dense && !list_configs(target, chain, [](Dim size) { return optimum(size); }).empty()
             ? chain
             : ir::Chain();
}

plan::Variant make_pooled_stem(const KernelRequest& request, const stem::Config& c) {
  const std::vector<builder::Link> links = links_of(request.problem);
  const ir::Value contraction = codegen::find_contraction(links[0].problem.fusion);
  const ir::Value pool = codegen::sole_operation(links[1].problem.fusion);
  const ir::Window& window = pool.as<ir::op::WindowReduce>()->window;
  const DataType stored = links[1].problem.fusion.destinations[0].type.element;
  Stem stem(contraction);
  for (int* buffer : {&stem.image_buffer, &stem.conv.weights}) *buffer = links[0].buffers[*buffer];

  KernelSource source(request, kStemHeader);
  source.line("using Stored = {};", short_name(stored));
  source.size_function("pooled_height", pool.size(2));
  source.size_function("pooled_width", pool.size(3));
  source.size_function("pool_pad_top", window.pad_before[0]);
  source.size_function("pool_pad_left", window.pad_before[1]);
  source.address_function("pooled", source.output(links[1].buffers.back(), stored));
  loop::Nest epilogue = links[0].renumbered(codegen::lower_epilogue(links[0].problem.fusion));
  place_epilogue(epilogue, source, contraction,
                 {.m = stem.conv.result_pixels(), .n = stem.conv.filters()}, c.run());
  loop::Instruction& store =
      *std::ranges::find(epilogue.code, loop::Kind::store, &loop::Instruction::kind);
  store.buffer = KernelSource::kOwnMemory;
  store.position = lane_variable(c.run());
  source.constant("kLanes", c.run());
  source.line("TAUT_DEVICE void finish(Index matrix, Index row, Index vector,");
  source.line(
      "    const Lanes<float, kLanes>& accumulators, OverflowCheck& overflow, Stored* own) const "
      "{{");
  Statements(source, epilogue, {.lanes = c.run(), .movable_weights = true}).print_all();
  source.line("}}");
  return {format("stem and max pool, {}x{} pixels by {} filters, {} warps", c.pooled_height(),
                 c.pooled_width(), c.tile_n, c.warps),
          {stem.compile(request, source, c, tiles_along(pool, c, 2), tiles_along(pool, c, 3))}};
}

OrDeclined<Candidates> pooled_stem_candidates(const KernelRequest& request) {
  return transformed(list_configs(request.target, ir::links_of(request.fusion()),
                                  [&](Dim size) { return request.sampled(size); }),
                     [&](const stem::Config& c) {
                       return Candidate{[=] { return make_pooled_stem(request, c); }};
                     });
}

}  // namespace

const Family kPooledStem{
    .name = "stem/pool", .candidates = pooled_stem_candidates, .find_chain = find_pooled_stem};

}  // namespace taut::cuda

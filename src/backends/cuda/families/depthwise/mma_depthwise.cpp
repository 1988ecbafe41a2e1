// The host side of mma_depthwise.cuh.
#include <array>

#include "backends/cuda/compile/statements.h"
#include "backends/cuda/compile/window.h"
#include "backends/cuda/families/depthwise/mma_depthwise_config.h"
#include "backends/cuda/families/depthwise/tensor_core_limits.h"
#include "backends/cuda/families/gemm/operands.h"
#include "backends/cuda/families/list.h"
#include "shape/indexing.h"

namespace taut::cuda {
namespace {

using loop::Instruction;
using mma_depthwise::Config;
using mma_depthwise::kWarpChannels;

Dim tile_count(const loop::Convolution& conv, const Config& c) {
  const Dims& shape = conv.result_shape;
  return shape[0] * ceil_div(shape[1], c.channels()) * ceil_div(shape[2], c.tile_height()) *
         ceil_div(shape[3], c.tile_width);
}

/// The epilogue over the variables "image", "y", "x" and "vector", and that many lanes of channels.
loop::Nest placed_epilogue(const KernelRequest& request, int lanes,
                           KernelSource* source = nullptr) {
  loop::Nest epilogue = codegen::lower_epilogue(request.fusion());
  Dims extents = epilogue.extents();
  extents[1] = extents[1] / lanes;
  Dims place = index_variables(extents, 10);
  const std::array names{"image", "vector", "y", "x"};
  for (int axis = 0; source != nullptr && axis < length(names); ++axis)
    source->name(place[axis], names[axis]);
  place[1] = place[1] * lanes + lane_variable(lanes);
  substitute_axes(epilogue, place);
  return epilogue;
}

plan::Variant make_mma_depthwise(const KernelRequest& request, const loop::Convolution& conv,
                                 const Config& c) {
  KernelSource source(request, "backends/cuda/families/depthwise/mma_depthwise.cuh");
  source.line("using Element = {};", short_name(conv.type));
  source.constant("kConfig", format("mma_depthwise::Config{{{}, {}, {}, {}, {}, {}, {}}}",
                                    c.filter_height, c.filter_width, c.stride_y, c.stride_x,
                                    c.tile_width, c.strip_height, c.warps));
  source.line("static constexpr int kChannels = {};", conv.channels());
  source.constant("kConstantW", source.is_weight(conv.weights));
  write_window(source, conv);
  source.size_function("tiles_y", ceil_div(conv.result_shape[2], c.tile_height()));
  source.size_function("tiles_x", ceil_div(conv.result_shape[3], c.tile_width));
  source.address_function("input", source.input(conv.input, conv.type));
  source.address_function("weights", source.input(conv.weights, conv.type));

  loop::Nest whole = placed_epilogue(request, kWarpChannels, &source);
  const Instruction& store = whole.first_store();
  source.line("using Stored = {};", short_name(store.type));
  source.line(
      "TAUT_DEVICE auto result(Index image, Index y, Index x, Index vector) const {{ return {} + "
      "{}; }}",
      source.output(store.buffer, store.type),
      source.expression(store.position - lane_variable(kWarpChannels)));
  loop::Nest pair = placed_epilogue(request, 2, &source);
  pair.first_store().buffer = KernelSource::kOwnMemory;
  pair.first_store().position = lane_variable(2);
  source.line("TAUT_DEVICE void finish(Index image, Index y, Index x, Index vector,");
  source.line(
      "    const Lanes<float, 2>& accumulators, OverflowCheck& overflow, Stored* own) const {{");
  Statements(source, pair, {.lanes = 2, .movable_weights = true}).print_all();
  source.line("}}");

  const KernelStep launch{.name = "taut_mma_depthwise",
                          .blocks = tile_count(conv, c),
                          .threads = 32 * c.warps,
                          .shared_bytes = c.shared_bytes()};
  return {
      format("depthwise mma, {}x{} pixels by {} channels", c.tile_height(), c.tile_width,
             c.channels()),
      {estimated_step(request, source.compile(launch, "mma_depthwise::run(problem)", 16 / c.warps),
                      fma_cost(request, 0.8))}};
}

/// For tall strips and for short ones, the tile that does the least work, with two widths of block.
std::vector<Config> shortlist(const KernelRequest& request, const loop::Convolution& conv) {
  const auto constant = [](Dim size) { return static_cast<int>(size.offset()); };
  const int vectors = constant(conv.channels()) / kWarpChannels;
  std::vector<int> warp_counts{4, 8, 6, 2};
  std::ranges::stable_sort(
      warp_counts, {}, [&](int warps) { return round_up(vectors, warps) * (warps == 2 ? 6 : 5); });
  const auto work = [&](const Config& c) {
    const int products = c.strip_height * c.filter_height * c.filter_width;
    return request.sampled(tile_count(conv, c)) *
           (4 * products + c.patch_height() * c.patch_width() + 200);
  };
  std::vector<Config> best;
  for (const int warps : sublist(warp_counts, 0, 2)) {
    for (const int64_t tallest : {14, 7}) {
      std::vector<Config> shapes;
      for (int i = 0; i < 2 * tallest / conv.window.strides[0]; ++i) {
        const Config c{constant(conv.window.size[0]),
                       constant(conv.window.size[1]),
                       constant(conv.window.strides[0]),
                       constant(conv.window.strides[1]),
                       i % 2 == 0 ? 16 : 8,
                       1 + i / 2,
                       warps};
        if (c.shared_bytes() <= request.target.shared_bytes_per_block()) shapes.push_back(c);
      }
      const Config chosen = std::ranges::min(shapes, {}, work);
      if (best.empty() || best.back().warps != warps ||
          best.back().strip_height != chosen.strip_height)
        best.push_back(chosen);
    }
  }
  constexpr int kMost = 2;
  return sublist(best, 0, std::min(length(best), kMost * request.target.search_breadth));
}

bool is_depthwise_over_an_image(const KernelRequest& request) {
  const ir::Value conv = request.contraction();
  return ir::is_any<ir::op::Conv>(conv) && is_depthwise(conv) && conv.rank() == 4;
}

OrDeclined<Candidates> mma_depthwise_candidates(const KernelRequest& request) {
  const loop::Convolution conv = *codegen::as_convolution(request.contraction());
  const ir::Window& window = conv.window;
  if (const auto declined = why_no_depthwise_mma(conv, kWarpChannels)) return *declined;
  if (const auto declined = why_no_tensor_cores(request)) return *declined;
  if (std::ranges::max(window.strides) > 2) return decline("it takes strides of 1 or 2");
  loop::Nest epilogue = placed_epilogue(request, kWarpChannels);
  const Dim first = epilogue.first_store().position - lane_variable(kWarpChannels);
  if (request.fusion().destinations.size() != 1 || !is_half(epilogue.first_store().type) ||
      depends_on(first, lane_variable(kWarpChannels)) || !always_divisible(first, kWarpChannels))
    return decline("it stores one result, of 16 bits and channels-last");
  // On Hopper it gains a quarter with 7x7 filters, and about nothing with smaller ones.
  const bool is_likely = product(window.size).min() > 25 && window.strides == Shape{1, 1} &&
                         request.sampled(conv.result_shape[2] * conv.result_shape[3]) > 128;
  if (!is_likely && !request.target.is_timed)
    return decline("it seldom wins with so few taps or pixels");
  return transformed(shortlist(request, conv), [&](const Config& c) {
    return Candidate{[=] { return make_mma_depthwise(request, conv, c); }};
  });
}

}  // namespace

const Family kMmaDepthwise{.name = "depthwise/mma",
                           .applies = is_depthwise_over_an_image,
                           .candidates = mma_depthwise_candidates};

}  // namespace taut::cuda

// The host side of toeplitz.cuh.
#include "backends/cuda/compile/prepared.h"
#include "backends/cuda/compile/window.h"
#include "backends/cuda/families/depthwise/tensor_core_limits.h"
#include "backends/cuda/families/depthwise/toeplitz_config.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

/// The epilogue's stores and checks alone, if they all take one value, which they round to `type`.
std::optional<loop::Nest> stores_alone(loop::Nest epilogue, DataType type) {
  const int value = epilogue.first_store().operands[0];
  const auto is_plain = [&](const loop::Instruction& i) {
    return !i.has_effect() || (i.operands[0] == value &&
                               (i.kind == loop::Kind::store ? i.type == type : i.integer == 0));
  };
  if (!std::ranges::all_of(epilogue.code, is_plain)) return std::nullopt;
  epilogue.code[value] = {loop::Kind::anchor};
  remove_dead_code(epilogue);
  return epilogue;
}

Dim toeplitz_tiles(const loop::Convolution& conv, const toeplitz::Config& c) {
  const Dims& shape = conv.result_shape;
  return shape[0] * ceil_div(shape[1], toeplitz::kBlockChannels) *
         ceil_div(shape[2], toeplitz::kTileHeight) * ceil_div(shape[3], c.tile_width());
}

plan::Variant make_toeplitz(const KernelRequest& request, const loop::Convolution& conv,
                            const toeplitz::Config& c) {
  const loop::Nest epilogue = codegen::lower_epilogue(request.fusion());
  KernelSource source(request, "backends/cuda/families/depthwise/toeplitz.cuh");
  source.line("using Element = {};", short_name(conv.type));
  source.constant("kConfig",
                  format("toeplitz::Config{{{}, {}, {}}}", c.filter_height, c.blocks, c.warps));
  source.line("static constexpr int kChannels = {};", conv.channels());
  source.constant("kConstantWeights", std::ranges::count(request.problem.is_weight, false) == 1 &&
                                          !source.is_weight(conv.input));
  write_window(source, conv);
  source.size_function("tiles_y", ceil_div(conv.result_shape[2], toeplitz::kTileHeight));
  source.size_function("tiles_x", ceil_div(conv.result_shape[3], c.tile_width()));
  source.address_function("input", source.input(conv.input, conv.type));
  source.address_function("weights", source.input(conv.weights, conv.type));
  write_channel_epilogue(source, "prepare_result", epilogue, request.contraction(), 1, false);
  write_channel_epilogue(source, "prepare_store", *stores_alone(epilogue, conv.type),
                         request.contraction(), 8, true);
  const KernelStep launch{.name = "taut_toeplitz",
                          .blocks = toeplitz_tiles(conv, c),
                          .threads = 32 * c.warps,
                          .shared_bytes = c.shared_bytes()};
  const int blocks_per_sm = c.blocks > 2 ? 2 : 3;
  return {format("depthwise Toeplitz, {}x{} pixels by {} warps", toeplitz::kTileHeight,
                 c.tile_width(), c.warps),
          {estimated_step(request, source.compile(launch, "toeplitz::run(problem)", blocks_per_sm),
                          {.memory_bytes = ideal_cost(request).memory_bytes, .round_trips = 2})}};
}

bool is_unstrided_depthwise(const KernelRequest& request) {
  const ir::Value conv = request.contraction();
  return ir::is_any<ir::op::Conv>(conv) && is_depthwise(conv) && conv.rank() == 4 &&
         conv.as<ir::op::Conv>()->window.strides == Shape{1, 1};
}

OrDeclined<Candidates> toeplitz_candidates(const KernelRequest& request) {
  const loop::Convolution conv = *codegen::as_convolution(request.contraction());
  const ir::Window& window = conv.window;
  if (!request.target.architecture.has.clusters)
    return decline("{} has no stmatrix", request.target.architecture.name());
  if (const auto declined = why_no_depthwise_mma(conv, 8)) return *declined;
  const loop::Nest epilogue = codegen::lower_epilogue(request.fusion());
  if (!is_channel_epilogue(epilogue, request.contraction()) || !stores_alone(epilogue, conv.type))
    return decline("its epilogue must give one value in {}, and read only a channel's numbers",
                   conv.type);
  const Shape result =
      transformed(conv.result_shape, [&](Dim size) { return request.sampled(size); });
  if (result[2] <= toeplitz::kTileHeight / 2 ||
      request.sampled(toeplitz_tiles(conv, {})) < request.target.sm_count)
    return decline("a result of {} has too few pixels for its tiles",
                   shape_text(conv.result_shape));
  if (product(window.size).min() < 25 && !request.target.is_timed)
    return decline("it seldom wins with so few taps");

  std::vector<toeplitz::Config> configs;
  for (const int blocks : {2, 4, 3, 1})
    configs.push_back({static_cast<int>(window.size[0].offset()), blocks});
  std::ranges::stable_sort(configs, {}, [&](const toeplitz::Config& c) {
    return ceil_div(result[3], c.tile_width()) * (c.blocks + 1);
  });
  configs = {configs[0], {configs[0].filter_height, configs[0].blocks, 4}, configs[1]};
  return transformed(configs, [&](const toeplitz::Config& c) {
    return Candidate{[=] { return make_toeplitz(request, conv, c); }};
  });
}

}  // namespace

const Family kToeplitz{.name = "depthwise/toeplitz",
                       .applies = is_unstrided_depthwise,
                       .candidates = toeplitz_candidates};

}  // namespace taut::cuda

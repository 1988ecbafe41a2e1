#include "backends/cuda/families/direct_conv/direct_conv.h"

#include "backends/cuda/compile/statements.h"
#include "backends/cuda/compile/window.h"
#include "backends/cuda/families/direct_conv/shortlist.h"
#include "backends/cuda/families/gemm/operands.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

Dim patch_count(const loop::Convolution& conv, const direct_conv::Config& c) {
  return conv.result_shape[0] * patches_each_image(conv, c);
}

TensorMapSpec image_map(const loop::Convolution& conv, const direct_conv::Config& c) {
  const Dims& shape = conv.input_shape;
  const Dim pixel = element_bytes(conv.type) * conv.channels();
  const Dim plane = pixel * shape[4] * shape[3];
  return {.buffer = conv.input,
          .type = conv.type,
          .sizes = {conv.channels(), shape[4], shape[3], shape[2], shape[0]},
          .strides = {pixel, pixel * shape[4], plane, plane * shape[2]},
          .box_rows = c.halo_width,
          .box_bytes = c.row_bytes,
          .outer_box = {c.halo_height}};
}

/// wgmma gives thread q of a quad the columns 8j + 2q + e. In a group of 4 * lanes filters, that
/// row of the tile gets filter q * lanes + 2j + e.
TensorMapSpec weights_map(const loop::Convolution& conv, const direct_conv::Config& c, int lanes) {
  const Dim k = product(conv.window.size) * conv.channels();
  const Dim filter = element_bytes(conv.type) * k;
  TensorMapSpec map{.buffer = conv.weights,
                    .type = conv.type,
                    .sizes = {k, 1, 1, 1, conv.filters()},
                    .strides = Dims(4, filter),
                    .box_rows = 1,
                    .box_bytes = c.row_bytes,
                    .outer_box = {1, 1, c.tile_n}};
  if (lanes <= 2) return map;
  map.sizes = {k, 2, 4, lanes / 2, conv.filters() / 4 / lanes};
  map.strides = {filter, filter * lanes, filter * 2, filter * 4 * lanes};
  map.box_rows = 2;
  map.outer_box = {4, lanes / 2, c.tile_n / (4 * lanes)};
  return map;
}

/// As C++ source.
std::string config_literal(const direct_conv::Config& c) {
  return format(
      "direct_conv::Config{{.tile_n = {}, .patches = {}, .ping_pong = {}, .patch_width = {}, "
      ".halo_width = {}, .halo_height = {}, .row_bytes = {}, .stage_taps = {}, .image_stages = {}, "
      ".weight_stages = {}, .keeps_weights = {}}}",
      c.tile_n, c.patches, c.ping_pong, c.patch_width, c.halo_width, c.halo_height, c.row_bytes,
      c.stage_taps, c.image_stages, c.weight_stages, c.keeps_weights);
}

void write_epilogue(KernelSource& source, const DirectConv& direct, int lanes, bool has_moments) {
  loop::Nest nest = direct.epilogue;
  place_epilogue(nest, source, direct.contraction,
                 {.m = direct.conv.result_pixels(), .n = direct.conv.filters()}, lanes);
  if (has_moments) source.line("using Stored = {};", short_name(nest.first_store().type));
  source.constant("kLanes", lanes);
  source.line("template <class Between>");
  source.line("TAUT_DEVICE auto finish(Index matrix, Index row, Index vector, bool inside,");
  source.line("    const Lanes<Accumulator, kLanes>& accumulators, OverflowCheck& overflow,");
  source.line("    Between between) const {{");
  Statements statements(source, nest, {.lanes = lanes, .movable_weights = true});
  for (const bool stores : {false, true}) {
    if (stores) source.line("  between();");
    for (int i = 0; i < length(nest.code); ++i) {
      if ((nest.code[i].kind == loop::Kind::store) == stores) statements.print(i, "inside");
    }
  }
  source.line("  return each<kLanes>([&](int lane) {{ return {}; }});",
              has_moments ? statements.lane_of(stored_value(nest, nest.first_store())) : "0.0F");
  source.line("}}");
}

std::optional<Declined> why_no_direct_conv(const KernelRequest& request,
                                           const loop::Convolution& conv) {
  if (auto declined = request.target.why_no_wgmma()) return declined;
  if (auto declined = why_no_tensor_cores(request)) return declined;
  if (conv.groups != 1 || conv.window.rank() > 3) {
    return decline("it takes one group over at most 3 axes, not {} over {}", conv.groups,
                   conv.window.rank());
  }
  if (const Dim work = conv.filters() * conv.channels() * product(conv.window.size);
      !work.is_constant() || work == 0)
    return decline("the weights' shape must be constant, and not empty");
  if (conv.channels().offset() * element_bytes(conv.type) % 16 != 0)
    return decline("{} channels of {} are not a multiple of 16 bytes", conv.channels(), conv.type);
  for (const Dim& size : sublist(conv.input_shape, 2, length(conv.input_shape))) {
    if (size.min() <= 0)
      return decline("the image's size {} may be 0, which TMA does not take", size);
  }
  return std::nullopt;
}

OrDeclined<Candidates> direct_conv_candidates(const KernelRequest& request) {
  const auto configs = shortlist_direct_configs(request);
  if (!configs) return configs.declined();
  return transformed(*configs, [&](const direct_conv::Config& c) {
    return Candidate{[=] {
      return plan::Variant{to_string(c),
                           {make_direct_step(request, DirectConv(request.fusion()), c)}};
    }};
  });
}

/// Whether neighbouring results share pixels along the last two axes.
bool has_overlapping_windows(const KernelRequest& request) {
  const auto* conv = request.contraction().as<ir::op::Conv>();
  if (conv == nullptr || !is_gemm(request)) return false;
  const ir::Window& window = conv->window;
  return window.strides == Shape(window.rank(), 1) &&
         product(sublist(window.size, std::max(window.rank() - 2, 0), window.rank())) != 1;
}

}  // namespace

DirectConv::DirectConv(const ir::op::Fusion& fusion)
    : contraction(codegen::find_contraction(fusion)),
      conv(codegen::with_more_axes(*codegen::as_convolution(contraction), 3)),
      epilogue(codegen::lower_epilogue(fusion)) {}

Dim patches_each_image(const loop::Convolution& conv, const direct_conv::Config& c) {
  const Dims& shape = conv.result_shape;
  return shape[2] * ceil_div(shape[3], c.patch_height()) * ceil_div(shape[4], c.patch_width);
}

int DirectConv::lanes(const direct_conv::Config& c) const {
  const int64_t filters = conv.filters().offset();
  return filters % 16 == 0 ? lanes_dividing(std::gcd(filters, c.tile_n) / 4, 8)
                           : lanes_dividing(filters, 2);
}

OrDeclined<std::vector<direct_conv::Config>> shortlist_direct_configs(
    const KernelRequest& request) {
  constexpr int64_t kLargestHalo = 256;  // in pixels, and the most that TMA takes along one axis
  const loop::Convolution given = *codegen::as_convolution(request.contraction());
  if (const auto declined = why_no_direct_conv(request, given)) return *declined;
  const loop::Convolution conv = codegen::with_more_axes(given, 3);
  direct_conv::Config geometry{.patch_width = conv.result_shape[3] == 1 ? 64 : 8};
  const int64_t width = geometry.patch_width + conv.window.span(2).offset() - 1;
  const int64_t height = geometry.patch_height() + conv.window.span(1).offset() - 1;
  if (width * height > kLargestHalo)
    return decline("a patch would read {}x{} pixels, and it takes {}", height, width, kLargestHalo);
  geometry.halo_width = static_cast<int>(width);
  geometry.halo_height = static_cast<int>(height);

  const DirectConvShape shape{.geometry = geometry,
                              .patches = request.sampled(patch_count(conv, geometry)),
                              .filters = conv.filters().offset(),
                              .pixel_bytes = conv.channels().offset() * element_bytes(conv.type),
                              .planes = conv.window.size[0].offset(),
                              .plane_taps = (conv.window.size[1] * conv.window.size[2]).offset()};
  // The implicit GEMM wastes no pixels, and can split K.
  const int64_t pixels = request.sampled(conv.result_pixels());
  if (given.window.rank() < 3 &&
      (10 * pixels < 7 * shape.patches * direct_conv::kPatchPixels ||
       shape.patches * ceil_div(shape.filters, 128) < request.target.sm_count))
    return decline("it leaves a result as small as {} to {}", shape_text(given.result_shape),
                   kWgmmaGemm.name);
  const TargetGpu& target = request.target;
  const auto choices = shortlist_direct_conv(
      shape, target.sm_count, target.shared_bytes_per_block(), target.search_breadth);
  if (choices.empty()) return decline("no tile fits in an SM");
  return transformed(choices, [](const DirectConvChoice& choice) { return choice.config; });
}

plan::Step make_direct_step(const KernelRequest& request, const DirectConv& direct,
                            const direct_conv::Config& c,
                            const std::optional<codegen::PartialMoments>& moments) {
  const loop::Convolution& conv = direct.conv;
  const int64_t filters = conv.filters().offset();
  const int lanes = direct.lanes(c);
  KernelSource source(request, "backends/cuda/families/direct_conv/direct_conv.cuh");
  source.define("TAUT_WGMMA_N", c.tile_n);
  if (is_byte_integer(conv.type)) source.define("TAUT_INTEGER_ACCUMULATORS", 1);
  source.line("using Element = {};", short_name(conv.type));
  source.line("using Accumulator = {};", short_name(accumulator_type(conv.type)));
  source.constant("kConfig", config_literal(c));
  source.constant("kN", filters);
  source.constant("kChannels", conv.channels());
  source.constant("kConstantW", source.is_weight(conv.weights));
  source.constant("kFilterGroup", lanes > 2 ? 4 * lanes : 1);
  source.size_function("batch", conv.result_shape[0]);
  write_window(source, conv);
  if (moments) write_channel_moments(source, *moments);
  write_epilogue(source, direct, lanes, moments.has_value());

  const KernelStep launch{
      .name = "taut_direct_conv",
      .blocks = ceil_div(patch_count(conv, c), c.tile_patches()) * ceil_div(filters, c.tile_n),
      .threads = direct_conv::kThreads,
      .shared_bytes = c.shared_bytes(),
      .persistent = true,
      .least_registers =
          (direct_conv::kProducerRegisters + 2 * direct_conv::kConsumerRegisters) / 3,
      .tensor_maps = {image_map(conv, c), weights_map(conv, c, lanes)}};
  const KernelStep step = source.compile(
      launch, "direct_conv::run(problem, reinterpret_cast<const direct_conv::TensorMaps&>(maps))");
  // With few filters, reading the operands from shared memory is the limit.
  const double efficiency =
      0.9 * std::min(1.0, 2.0 * static_cast<double>(filters) / (64 + c.tile_n));
  return estimated_step(request, step, tensor_core_cost(request, efficiency));
}

std::string to_string(const direct_conv::Config& c) {
  return format("direct convolution {}x{} {}, blocks of {} bytes{}",
                c.tile_patches() * direct_conv::kPatchPixels, c.tile_n,
                c.ping_pong ? "ping-pong" : "persistent", c.row_bytes,
                c.keeps_weights ? ", weights kept" : "");
}

const Family kDirectConv{.name = "direct_conv",
                         .applies = has_overlapping_windows,
                         .candidates = direct_conv_candidates};

}  // namespace taut::cuda

#include "backends/cuda/families/stem/stem.h"

#include <array>

#include "backends/cuda/compile/statements.h"
#include "backends/cuda/compile/window.h"
#include "backends/cuda/families/gemm/operands.h"
#include "backends/cuda/families/list.h"

namespace taut::cuda {
namespace {

/// A convolution over one or two axes gets leading axes of size 1.
Dim tile_count(const loop::Convolution& conv, const stem::Config& c) {
  const Dims& shape = conv.result_shape;
  return shape[0] * shape[2] * ceil_div(shape[3], c.tile_height) * ceil_div(shape[4], c.tile_width);
}

void write_image(KernelSource& source, ir::Value image, int buffer) {
  const ir::Strided view = *strides_of(image);
  Dims strides = view.strides;
  strides.insert(strides.begin() + 2, 5 - strides.size(), 0);
  std::string offset = source.expression(view.offset);
  for (int axis = 0; const char* name : {"image", "channel", "z", "y", "x"})
    offset += format(" + {} * {}", name, source.expression(strides[axis++]));
  source.line(
      "TAUT_DEVICE auto input(Index image, Index channel, Index z, Index y, Index x) const {{");
  source.line("  return {} + ({});", source.input(buffer, image.element()), offset);
  source.line("}}");
}

plan::Variant make_stem(const KernelRequest& request, const Stem& stem, const stem::Config& c) {
  const loop::Convolution& conv = stem.conv;
  KernelSource source(request, "backends/cuda/families/stem/stem.cuh");
  write_vector_epilogue(source, request, {.m = conv.result_pixels(), .n = conv.filters()},
                        lanes_dividing(conv.filters(), c.run()));
  const KernelStep launch{
      .name = "taut_stem",
      .blocks = stem.write(source, c, ceil_div(conv.result_shape[3], c.tile_height),
                           ceil_div(conv.result_shape[4], c.tile_width)),
      .threads = 32 * c.warps,
      .shared_bytes = c.shared_bytes(),
      .persistent = true};
  const int accumulators = c.warp_tiles() * c.tile_n / 2;
  const int blocks_per_sm = (accumulators > 64 ? 8 : 16) / c.warps;
  return {format("stem, {}x{} pixels by {} filters, {} warps", c.tile_height, c.tile_width,
                 c.tile_n, c.warps),
          {estimated_step(request, source.compile(launch, "stem::run(problem)", blocks_per_sm),
                          tensor_core_cost(request, 0.3))}};
}

/// The widest that wastes the fewest.
int choose_tile_n(int64_t filters) {
  return std::ranges::min(std::array{64, 48, 32, 16}, {}, [&](int tile_n) {
    return ceil_div(filters, tile_n) * (tile_n + 16);  // each pass stages the image again
  });
}

/// For each number of pixels, the tile that stages and computes the least. The largest that fills
/// the device comes first.
std::vector<stem::Config> shortlist_stem_tiles(const KernelRequest& request, const Stem& stem) {
  const loop::Convolution& conv = stem.conv;
  stem::Config c = stem.config();
  const auto tiles = [&](const stem::Config& x) { return request.sampled(tile_count(conv, x)); };
  std::vector<stem::Config> best;
  for (const auto& [pixels, warps] : {std::pair{256, 8}, {256, 4}, {128, 4}, {64, 4}}) {
    c.warps = warps;
    std::vector<stem::Config> shapes;
    for (c.tile_width = pixels; c.tile_width >= 8; c.tile_width /= 2) {
      c.tile_height = pixels / c.tile_width;
      if (c.shared_bytes() <= request.target.shared_bytes_per_block()) shapes.push_back(c);
    }
    if (shapes.empty()) continue;
    best.push_back(std::ranges::min(shapes, {}, [&](const stem::Config& x) {
      const int row_of_sectors = x.patch_width() + 16;
      return tiles(x) * (x.filter_depth * x.patch_height() * row_of_sectors + 8 * x.tile_pixels());
    }));
  }
  while (best.size() > 1 && tiles(best.front()) < request.target.sm_count) best.erase(best.begin());
  return best;
}

bool is_stem_convolution(const KernelRequest& request) {
  return request.contraction() && is_stem(request.contraction());
}

OrDeclined<Candidates> stem_candidates(const KernelRequest& request) {
  const Stem stem(request.contraction());
  const std::vector<stem::Config> configs = shortlist_stem_tiles(request, stem);
  if (configs.empty())
    return decline("no tile fits in shared memory with a window of {}",
                   shape_text(stem.conv.window.size));
  return transformed(configs, [&](const stem::Config& c) {
    return Candidate{[=] { return make_stem(request, stem, c); }};
  });
}

}  // namespace

Stem::Stem(ir::Value contraction)
    : image(contraction.operand()),
      conv(codegen::with_more_axes(*codegen::as_convolution(contraction), 3)),
      image_buffer(codegen::buffer_of(image)) {}

Stem::Stem(const builder::Link& link) : Stem(codegen::find_contraction(link.problem.fusion)) {
  for (int* buffer : {&image_buffer, &conv.weights}) *buffer = link.buffers[*buffer];
}

stem::Config Stem::config() const {
  const auto constant = [](Dim size) { return static_cast<int>(size.offset()); };
  return {.channels = constant(conv.channels()),
          .filter_depth = constant(conv.window.size[0]),
          .filter_height = constant(conv.window.size[1]),
          .filter_width = constant(conv.window.size[2]),
          .stride_y = constant(conv.window.strides[1]),
          .stride_x = constant(conv.window.strides[2]),
          .tile_n = choose_tile_n(conv.filters().offset())};
}

Dim Stem::write(KernelSource& source, const stem::Config& c, Dim tiles_y, Dim tiles_x) const {
  const Dim tiles = conv.result_shape[0] * conv.result_shape[2] * tiles_y * tiles_x;
  source.line("using Element = {};", short_name(conv.type));
  source.constant("kConfig",
                  format("stem::Config{{{}, {}, {}, {}, {}, {}, {}, {}, {}, {}}}", c.channels,
                         c.filter_depth, c.filter_height, c.filter_width, c.stride_y, c.stride_x,
                         c.tile_height, c.tile_width, c.tile_n, c.warps));
  source.constant("kN", conv.filters());
  source.constant("kConstantW", source.is_weight(conv.weights));
  write_window(source, conv);
  source.size_function("tiles", tiles);
  source.size_function("tiles_y", tiles_y);
  source.size_function("tiles_x", tiles_x);
  source.address_function("weights", source.input(conv.weights, conv.type));
  write_image(source, image, image_buffer);
  return tiles;
}

const Family kStem{.name = "stem", .applies = is_stem_convolution, .candidates = stem_candidates};

}  // namespace taut::cuda

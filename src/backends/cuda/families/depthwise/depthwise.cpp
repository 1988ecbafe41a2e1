// The host side of depthwise.cuh.
#include <array>

#include "backends/cuda/compile/statements.h"
#include "backends/cuda/compile/window.h"
#include "backends/cuda/families/list.h"
#include "shape/indexing.h"

namespace taut::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int64_t kMostUnrolledTaps = 128;
constexpr int64_t kWidestSpan = 64;  // a thread holds a row of the input in registers

/// A convolution over three axes, as one over two in each plane of the result.
struct Planes {
  loop::Convolution conv;
  Dim result_depth = 1;

  /// Along an axis of `conv`: how far apart two results are that read mostly the same pixels.
  int64_t pitch(int axis) const {
    return conv.window.strides[axis] == 1 ? conv.window.dilations[axis] : 1;
  }
  /// How many pixels, a pitch apart, the filter spans.
  int64_t span(int axis) const { return (conv.window.span(axis).offset() - 1) / pitch(axis) + 1; }
  /// How many results there are, a pitch apart.
  Dim results(int axis) const { return ceil_div(conv.result_shape[axis + 2], pitch(axis)); }
  Dim patches(int axis, int size) const { return ceil_div(results(axis), size) * pitch(axis); }
  bool is_unrolled() const {
    return product(conv.window.size).max() <= kMostUnrolledTaps && span(0) <= kWidestSpan;
  }
};

Planes as_planes(const loop::Convolution& conv) {
  if (conv.window.rank() < 3) return {codegen::with_more_axes(conv, 2)};
  Planes planes{conv, conv.result_shape[2]};
  planes.conv.window = conv.window.over(1, 3);
  for (Dims* shape : {&planes.conv.input_shape, &planes.conv.result_shape})
    shape->erase(shape->begin() + 2);
  return planes;
}

/// What one thread computes.
struct Patch {
  int lanes;  ///< Channels.
  int height, width;

  bool operator==(const Patch&) const = default;
};

Dim thread_count(const Planes& planes, const Patch& patch) {
  const Dims& result = planes.conv.result_shape;
  return result[0] * (result[1] / patch.lanes) * planes.result_depth *
         planes.patches(0, patch.height) * planes.patches(1, patch.width);
}

void write_epilogue(KernelSource& source, const KernelRequest& request, const Planes& planes,
                    int lanes) {
  const Dims& result = planes.conv.result_shape;
  Dims place = index_variables(
      {result[0], result[1] / lanes, planes.result_depth, result[2], result[3]}, 10);
  const std::array names{"image", "vector", "z", "y", "x"};
  for (int axis = 0; axis < length(names); ++axis) source.name(place[axis], names[axis]);
  place[1] = place[1] * lanes + lane_variable(lanes);

  loop::Nest epilogue = codegen::lower_epilogue(request.fusion());
  while (place.size() > epilogue.axes.size()) place.erase(place.begin() + 2);
  substitute_axes(epilogue, place);
  source.line(
      "TAUT_DEVICE void finish(Index image, Index z, Index y, Index x, Index vector, "
      "const Lanes<Accumulator, kLanes>& accumulators, OverflowCheck& overflow) const {{");
  Statements(source, epilogue, {.lanes = lanes, .movable_weights = true}).print_all();
  source.line("}}");
}

plan::Variant make_depthwise(const KernelRequest& request, const Planes& planes,
                             const Patch& patch) {
  const loop::Convolution& conv = planes.conv;
  KernelSource source(request, "backends/cuda/families/depthwise/depthwise.cuh");
  source.line("using Accumulator = {};", short_name(accumulator_type(conv.type)));
  source.constant("kLanes", patch.lanes);
  source.constant("kPatchHeight", patch.height);
  source.constant("kPatchWidth", patch.width);
  source.constant("kPitchY", planes.pitch(0));
  source.constant("kPitchX", planes.pitch(1));
  source.constant("kUnrolledRows", planes.is_unrolled() ? conv.window.size[0] : 1);
  write_window(source, *codegen::as_convolution(request.contraction()));
  source.size_function("patches_y", planes.patches(0, patch.height));
  source.size_function("patches_x", planes.patches(1, patch.width));
  source.size_function("images", conv.input_shape[0]);
  source.size_function("channels", conv.channels());
  source.address_function("input", source.input(conv.input, conv.type));
  source.address_function("weights",
                          source.input(conv.weights, request.contraction().operand(1).element()));
  write_epilogue(source, request, planes, patch.lanes);
  const KernelStep launch{.name = "taut_depthwise",
                          .blocks = ceil_div(thread_count(planes, patch), kThreads),
                          .threads = kThreads};
  return {format("depthwise, {} lanes of {}x{} pixels", patch.lanes, patch.height, patch.width),
          {estimated_step(request, source.compile(launch, "depthwise(problem)", 3),
                          fma_cost(request, 0.6))}};
}

/// The largest patches that still fill the device: they reuse the most.
std::vector<Patch> shortlist(const KernelRequest& request, const Planes& planes) {
  constexpr std::size_t kMost = 4;
  const loop::Convolution& conv = planes.conv;
  const int64_t width = request.sampled(planes.results(1));
  const int wide = width % 8 != 0 && width % 7 == 0 ? 7 : 8;
  std::vector<Patch> largest_first{
      {.lanes = 4, .height = 2, .width = wide}, {.lanes = 2, .height = 4, .width = wide},
      {.lanes = 4, .height = 1, .width = wide}, {.lanes = 4, .height = 2, .width = 4},
      {.lanes = 8, .height = 1, .width = 4},    {.lanes = 2, .height = 1, .width = wide},
      {.lanes = 4, .height = 1, .width = 4},    {.lanes = 8, .height = 1, .width = 2},
      {.lanes = 4, .height = 1, .width = 2},    {.lanes = 8, .height = 1, .width = 1},
      {.lanes = 2, .height = 1, .width = 2},    {.lanes = 4, .height = 1, .width = 1},
      {.lanes = 2, .height = 1, .width = 1},
  };
  // A wide filter leaves registers for only one row, and a long row uses each load most often.
  if (planes.span(1) > 8 && width > wide)
    largest_first.insert(largest_first.begin() + 2, {.lanes = 2, .height = 1, .width = 2 * wide});
  const int64_t most_rows = planes.is_unrolled() ? planes.results(0).max() : 1;
  std::vector<Patch> patches;
  for (Patch patch : largest_first) {
    patch.lanes =
        lanes_dividing(conv.channels(), std::min(patch.lanes, 16 / element_bytes(conv.type)));
    const int64_t span = (patch.width - 1) * conv.window.strides[1] + planes.span(1);
    const bool fits_registers = (span + int64_t{patch.height} * patch.width) * patch.lanes <= 136;
    if (fits_registers && patch.height <= most_rows) find_or_add(patches, patch);
  }
  const auto has_too_few_threads = [&](const Patch& patch) {
    return request.sampled(thread_count(planes, patch)) < request.target.sm_count * kThreads;
  };
  while (patches.size() > kMost && has_too_few_threads(patches.front()))
    patches.erase(patches.begin());
  patches.resize(std::min(patches.size(), kMost));
  return patches;
}

bool is_depthwise_convolution(const KernelRequest& request) {
  return ir::is_any<ir::op::Conv>(request.contraction()) && is_depthwise(request.contraction());
}

OrDeclined<Candidates> depthwise_candidates(const KernelRequest& request) {
  const loop::Convolution given = *codegen::as_convolution(request.contraction());
  if (given.window.rank() > 3)
    return decline("the convolution is over {} axes, and it takes at most 3", given.window.rank());
  if (compute_type(given.type) != DataType::float32 && !is_quantized(given.type))
    return decline("it has no kernel for {}", given.type);
  const Dim taps = product(given.window.size);
  if (!taps.is_constant() || taps == 0)
    return decline("the filter has {} taps, and it takes a positive constant", taps);
  const Planes planes = as_planes(given);
  if (planes.span(1) > kWidestSpan)
    return decline("the filter spans {} pixels of a row, and it takes at most {}", planes.span(1),
                   kWidestSpan);
  const std::vector<Patch> patches = shortlist(request, planes);
  if (patches.empty()) return decline("the result, {}, is empty", shape_text(given.result_shape));
  return transformed(patches, [&](const Patch& patch) {
    return Candidate{[=] { return make_depthwise(request, planes, patch); }};
  });
}

}  // namespace

const Family kDepthwise{
    .name = "depthwise", .applies = is_depthwise_convolution, .candidates = depthwise_candidates};

}  // namespace taut::cuda

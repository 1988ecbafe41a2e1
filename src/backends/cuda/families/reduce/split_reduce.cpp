// Two-stage reductions that fill the device however few the rows are: group and instance norms,
// large pools and long softmaxes. codegen/split_reduction.h has the algorithm, and each stage is a
// generated loop kernel. No stage uses atomics, so results repeat.
#include "backends/cuda/families/elementwise/elementwise.h"
#include "backends/cuda/families/reduce/reduce.h"

namespace taut::cuda {
namespace {

// Of the kernel that reduces the chunks.
constexpr int kPartialThreads = 128;
constexpr int kPartialBlocksPerSm = 4;
/// As `codegen::SplitOptions::reuse`. With more, the last kernel needs too many registers.
constexpr int kReuse = 4;

/// Where the innermost axis is kept, a block takes enough of it side by side to read whole cache
/// lines.
LoopConfig partial_config(const KernelRequest& request, const loop::Nest& partial) {
  constexpr int64_t kMostSideBySide = 16;
  const int lanes = choose_lanes(partial);
  const int64_t width =
      reduces_innermost(partial) ? 1 : request.sampled(partial.axes.back().extent) / lanes;
  const auto side_by_side =
      std::bit_floor<unsigned>(std::clamp<int64_t>(width, 1, kMostSideBySide));
  return {.lanes = lanes,
          .group_size = kPartialThreads / static_cast<int>(side_by_side),
          .threads = kPartialThreads};
}

/// The nest with the axes that the first kernel has in one chunk. Its code is good only for its
/// types.
loop::Nest chunk_shape(loop::Nest nest, int split_axis, int64_t chunk_length) {
  const int interleaved = length(codegen::interleaved_axes(nest, split_axis));
  nest.axes[split_axis].extent = chunk_length;
  for (int i = 0; i < interleaved; ++i) {
    const Dim inner = nest.axes.back().extent;
    nest.axes.pop_back();
    nest.axes.back() = {nest.axes.back().extent * inner};
  }
  return nest;
}

/// A power of two that gives the wanted number of blocks, but each thread a few vectors.
int64_t choose_chunk_length(const KernelRequest& request, const loop::Nest& nest, int split_axis) {
  constexpr int64_t kFewestVectors = 4;
  constexpr int64_t kProbe = 16;  // divisible by any number of lanes
  const loop::Nest probe = chunk_shape(nest, split_axis, kProbe);
  const LoopConfig loop = partial_config(request, probe);
  const int64_t elements = request.sampled(product(nest.extents()));
  const int64_t each_step = std::max<int64_t>(request.sampled(probe.count(true)) / kProbe, 1);
  const int64_t vectors = std::max(
      kFewestVectors,
      elements / (request.target.sm_count * kPartialBlocksPerSm * kPartialThreads * loop.lanes));
  const int64_t columns = vectors * loop.group_size * (reduces_innermost(probe) ? loop.lanes : 1);
  return std::bit_ceil<std::uint64_t>(std::max(columns / each_step, kProbe));
}

plan::Variant make_split_variant(const KernelRequest& request, const loop::Nest& nest,
                                 const codegen::SplitOptions& options) {
  const codegen::SplitReduction split = codegen::split_reduction(nest, options);
  plan::Variant variant{
      format("two-stage reduction, chunks of {}", options.chunk_length), {}, split.scratch_bytes};
  const auto add = [&](const loop::Nest& stage, const LoopConfig& config) {
    variant.steps.push_back(make_loop_step(request, stage, config));
  };
  for (const auto& [partial, combine] : split.rounds) {
    add(partial, partial_config(request, partial));
    add(combine, reduce_configs(request, combine).front());
  }
  if (split.apply) variant.steps.push_back(make_apply_step(request, *split.apply));
  return variant;
}

}  // namespace

codegen::SplitOptions split_options(const KernelRequest& request, const loop::Nest& nest) {
  const ir::Graph& region = *request.fusion().region;
  return {.axis = codegen::longest_reduced_axis(nest, request.problem.sizes),
          .reuse = kReuse,
          .first_scratch = length(region.inputs()) + length(region.outputs())};
}

plan::Step make_apply_step(const KernelRequest& request, const loop::Nest& apply) {
  return make_loop_step(request, apply,
                        apply.count(true) == 1
                            ? elementwise_configs(request, apply).front()
                            : LoopConfig{.lanes = choose_lanes(apply), .cached_vectors = kReuse});
}

Candidates split_reduce_candidates(const KernelRequest& request, const loop::Nest& nest) {
  codegen::SplitOptions options = split_options(request, nest);
  options.chunk_length = choose_chunk_length(request, nest, options.axis);
  if (options.chunk_length >= request.sampled(nest.axes[options.axis].extent)) return {};
  return {{[=] { return make_split_variant(request, nest, options); }}};
}

}  // namespace taut::cuda

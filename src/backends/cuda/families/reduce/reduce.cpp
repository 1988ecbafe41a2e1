// Row and column reductions with what is fused around them: norms, softmaxes and pools. A thread
// group within one block reduces each row, unless split_reduce.cpp does better.
// compile/loop_kernel.cpp generates the device code.
#include "backends/cuda/families/reduce/reduce.h"

#include "backends/cuda/families/list.h"
#include "ir/fusion.h"

namespace taut::cuda {
namespace {

constexpr int kMostThreads = 512;
constexpr int kMostCachedVectors = 8;

int power_of_two_from(int64_t least, int most) {
  return static_cast<int>(
      std::min<std::uint64_t>(std::bit_ceil<std::uint64_t>(std::max<int64_t>(least, 1)), most));
}

/// Where the reduced axis is innermost, as in norms and softmaxes. They differ in how many vectors
/// a thread takes.
std::vector<LoopConfig> row_configs(const KernelRequest& request, const loop::Nest& nest,
                                    int lanes) {
  const Dim columns = nest.count(true) / lanes;
  const bool has_several_phases = !split_into_phases(nest)[1].body.empty();
  const bool has_few_rows = request.sampled(nest.count(false)) < request.target.sm_count * 4;
  std::vector<LoopConfig> configs;
  for (const int vectors : has_few_rows ? std::array{1, 2, 4} : std::array{4, 2, 8}) {
    const int size = power_of_two_from(ceil_div(request.sampled(columns), vectors), kMostThreads);
    const int64_t needed = ceil_div(columns.max(), size);
    const bool is_cached = columns.min() > 0 && needed <= kMostCachedVectors &&
                           (has_several_phases || columns.is_constant());
    find_or_add(configs, {.lanes = lanes,
                          .group_size = size,
                          .threads = std::max(size, has_few_rows ? 32 : 128),
                          .cached_vectors = is_cached ? static_cast<int>(needed) : 0});
  }
  return configs;
}

/// Where a kept axis is innermost, as in pools: a thread for each row, or thread groups where the
/// rows alone would not fill the device.
std::vector<LoopConfig> column_configs(const KernelRequest& request, const loop::Nest& nest,
                                       int lanes) {
  const int64_t rows = std::max<int64_t>(request.sampled(nest.count(false)) / lanes, 1);
  const int64_t columns = request.sampled(nest.count(true));
  const int64_t full_device = request.target.sm_count * 1024;
  if (columns <= 16 || rows >= full_device) return {{.lanes = lanes}};
  const int largest = power_of_two_from(std::min(columns / 2, full_device / rows), kMostThreads);
  std::vector<LoopConfig> configs;
  // Several rows side by side make whole sectors, but fewer blocks.
  for (const auto& [size, side_by_side] :
       {std::pair(largest / 2, 4), {largest, 1}, {largest / 4, 8}, {largest, 2}}) {
    const int threads = std::clamp(size * side_by_side, 32, kMostThreads);
    find_or_add(configs, {.lanes = lanes,
                          .group_size = std::clamp(size, 1, threads / side_by_side),
                          .threads = threads});
  }
  return configs;
}

bool is_reduction(const KernelRequest& request) {
  return !request.anchor() && codegen::has_reduction(request.fusion());
}

OrDeclined<Candidates> reduce_candidates(const KernelRequest& request) {
  constexpr int64_t kShortRow = 1 << 10, kLongRow = 1 << 15, kFewElements = 1 << 16;
  loop::Nest nest = codegen::lower(request.fusion());
  unflatten_reduced_axes(nest);
  const std::vector<LoopConfig> configs = reduce_configs(request, nest);
  const Candidates whole_rows = loop_candidates(request, nest, configs);

  // Two stages pay where whole rows leave the device idle, or read memory in small pieces.
  const int64_t rows = request.sampled(nest.count(false));
  const int64_t columns = request.sampled(nest.count(true));
  const int64_t groups = reduces_innermost(nest) ? rows : rows / configs[0].lanes;
  const bool is_interleaved =
      !nest.axes.empty() &&
      !codegen::interleaved_axes(nest, codegen::longest_reduced_axis(nest, request.problem.sizes))
           .empty();
  if (nest.has(loop::Kind::lookup) || ir::skipped_rows_of(request.fusion()) ||
      columns < kShortRow || (rows * columns < kFewElements && columns < kLongRow / 2) ||
      (groups >= 4 * request.target.sm_count && !is_interleaved))
    return whole_rows;
  const Candidates split = split_reduce_candidates(request, nest);
  if (split.empty() || columns < kLongRow) return concatenated(whole_rows, split);
  // Whole rows would take many times as long, so timing them would only slow the build.
  if (columns >= 8 * kLongRow && 2 * groups < request.target.sm_count)
    return concatenated(split, {{.make = whole_rows.front().make, .is_reference = true}});
  return concatenated(split, whole_rows);
}

}  // namespace

std::vector<LoopConfig> reduce_configs(const KernelRequest& request, const loop::Nest& nest) {
  const int lanes = choose_lanes(nest);
  return reduces_innermost(nest) ? row_configs(request, nest, lanes)
                                 : column_configs(request, nest, lanes);
}

const Family kReduce{.name = "reduce",
                     .applies = is_reduction,
                     .candidates = reduce_candidates,
                     .skips_padding = true};

}  // namespace taut::cuda

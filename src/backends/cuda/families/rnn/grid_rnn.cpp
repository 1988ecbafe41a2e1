// The host side of grid_rnn.cuh.
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/rnn/operands.h"

namespace taut::cuda {
namespace {

constexpr int kGridRnnThreads = 512, kFewestGridRnnThreads = 128;

/// How the SMs share the hidden units.
struct UnitSplit {
  int64_t unit_tiles;
  int64_t groups;  ///< Of those tiles, in all directions.
  DataType weight_type;
  int threads;
  int64_t shared_bytes;
};

/// A block takes `factor` times the fewest units that it can.
OrDeclined<UnitSplit> split_units(const TargetGpu& target, ir::Value anchor, int factor = 1) {
  const auto& rnn = *anchor.as<ir::op::Rnn>();
  const int64_t hidden = hidden_size(anchor);
  const int64_t unit_tiles =
      factor *
      ceil_div(ceil_div(hidden, 8), std::max<int64_t>(target.sm_count / rnn.directions(), 1));
  const DataType type = recurrence_weight_type(anchor);
  const int64_t tiles = unit_tiles * rnn.gates();
  const int64_t groups = rnn.directions() * ceil_div(hidden, 8 * unit_tiles);
  // Each warp has its partial products there too, so fewer warps leave more room for weights.
  int64_t bytes = 0;
  for (int threads = kGridRnnThreads; threads >= kFewestGridRnnThreads; threads /= 2) {
    bytes = round_up(hidden, 16) * 8 * tiles * element_bytes(type) +
            int64_t{threads} / 2 * 8 * (tiles | 1) * 4;
    if (bytes <= target.architecture.portable_shared_bytes())
      return UnitSplit{unit_tiles, groups, type, threads, bytes};
  }
  return decline("each SM would need {} bytes of shared memory for its weights", bytes);
}

plan::Variant make_grid_rnn(const KernelRequest& request, const UnitSplit& split) {
  const ir::Value anchor = request.anchor();
  const Dim batch = anchor.size(0);
  const int64_t all_row_tiles = std::max<int64_t>(ceil_div(request.sampled(batch), 16), 1);
  const int64_t parts =
      std::clamp<int64_t>(request.target.sm_count / split.groups, 1, all_row_tiles);
  const auto row_tiles = std::bit_ceil<std::uint64_t>(
      std::min<int64_t>(ceil_div(all_row_tiles, parts), split.unit_tiles > 1 ? 2 : 4));
  const int scratch = length(anchor.graph().inputs()) + length(anchor.graph().outputs());

  KernelSource source(request, "backends/cuda/families/rnn/grid_rnn.cuh");
  write_rnn_problem(source, request);
  source.line("using Weight = {};", short_name(split.weight_type));
  source.constant("kUnitTiles", split.unit_tiles);
  source.constant("kRowTiles", row_tiles);
  source.constant("kBatchParts", parts);
  source.address_function("states", source.output(scratch, DataType::uint32));

  const Dim state =
      batch * anchor.as<ir::op::Rnn>()->directions() * round_up(hidden_size(anchor), 8);
  const KernelStep start{.name = "taut_start_grid_rnn",
                         .blocks = ceil_div(state, kGridRnnThreads),
                         .threads = kGridRnnThreads};
  const KernelStep steps{.name = "taut_grid_rnn",
                         .blocks = min(batch, 1) * split.groups * parts,
                         .threads = split.threads,
                         .shared_bytes = static_cast<int>(split.shared_bytes),
                         .persistent = true,
                         .cooperative = true};
  return {.name = format("persistent RNN over {} blocks", split.groups * parts),
          .steps = {plan::make_step(source.compile(start, "start_grid_rnn(problem)")),
                    plan::make_step(source.compile(steps, "grid_rnn(problem)"))},
          .scratch_bytes = {2 * state * 4}};
}

bool fits_grid(const TargetGpu& target, ir::Value composite) {
  return is_usual_rnn(composite) && split_units(target, composite);
}

OrDeclined<Candidates> grid_rnn_candidates(const KernelRequest& request) {
  constexpr int64_t kFewestUnits = 129;
  const ir::Value anchor = request.anchor();
  const auto split = split_units(request.target, anchor);
  if (!split) return split.declined();
  if (hidden_size(anchor) < kFewestUnits && !request.taken_by.empty())
    return decline("{} hidden units do not repay a trip to L2 in each step", hidden_size(anchor));
  Candidates candidates{{[=] { return make_grid_rnn(request, *split); }}};
  // With more units and fewer sequences, a block reads less of the state.
  const auto wider = split_units(request.target, anchor, 2);
  if (wider && wider->threads == split->threads &&
      ceil_div(request.sampled(anchor.size(0)), 16) * split->groups > request.target.sm_count)
    candidates.insert(candidates.begin(), {[=] { return make_grid_rnn(request, *wider); }});
  return candidates;
}

}  // namespace

const Family kGridRnn{
    .name = "rnn/grid", .applies = is_rnn, .candidates = grid_rnn_candidates, .keeps = fits_grid};

}  // namespace taut::cuda

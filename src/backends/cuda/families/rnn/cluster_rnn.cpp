// The host side of cluster_rnn.cuh.
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/rnn/operands.h"

namespace taut::cuda {
namespace {

using ir::op::Rnn;

constexpr int kRnnThreads = 512;
constexpr int kMostSequences = 4;
constexpr int64_t kMostHeldWeights = 72;  // by one thread, of its 128 registers

/// How a cluster's blocks and threads share the hidden units.
struct RnnTiling {
  int cluster;
  int units;  ///< Of a block. A power of two.

  int slices() const { return kRnnThreads / units; }
};

int64_t weights_per_thread(ir::Value anchor, const RnnTiling& tiling) {
  return anchor.as<Rnn>()->gates() * ceil_div(hidden_size(anchor), tiling.slices());
}

/// The smallest cluster whose registers hold the weights, or else the largest.
RnnTiling choose_tiling(const TargetGpu& target, ir::Value anchor) {
  const int largest = target.architecture.has.clusters && target.allows_wgmma ? 8 : 1;
  for (int cluster = 1;; cluster *= 2) {
    const int64_t units =
        std::clamp<int64_t>(ceil_div(hidden_size(anchor), cluster), 32, kRnnThreads);
    const RnnTiling tiling{cluster, static_cast<int>(std::bit_ceil<std::uint64_t>(units))};
    if (cluster == largest || weights_per_thread(anchor, tiling) <= kMostHeldWeights) return tiling;
  }
}

Dim block_count(ir::Value anchor, const RnnTiling& tiling, int sequences) {
  return ceil_div(anchor.size(0), sequences) * anchor.as<Rnn>()->directions() * tiling.cluster;
}

plan::Variant make_cluster_rnn(const KernelRequest& request, const RnnTiling& tiling,
                               int sequences) {
  const ir::Value anchor = request.anchor();
  const Rnn& rnn = *anchor.as<Rnn>();
  const bool holds_weights = weights_per_thread(anchor, tiling) <= kMostHeldWeights;

  KernelSource source(request, "backends/cuda/families/rnn/cluster_rnn.cuh");
  write_rnn_problem(source, anchor);
  source.constant("kCluster", tiling.cluster);
  source.constant("kUnits", tiling.units);
  source.constant("kSequences", sequences);
  source.constant("kHoldsWeights", holds_weights);
  const int64_t floats = sequences * (2 * int64_t{tiling.cluster * tiling.units + tiling.slices()} +
                                      int64_t{rnn.gates()} * kRnnThreads);
  const KernelStep launch{.name = "taut_cluster_rnn",
                          .blocks = block_count(anchor, tiling, sequences),
                          .threads = kRnnThreads,
                          .shared_bytes = static_cast<int>(4 * floats),
                          .cluster = tiling.cluster};
  return {format("persistent RNN, {} sequences in {} blocks{}", sequences, tiling.cluster,
                 holds_weights ? ", weights in registers" : ""),
          {plan::make_step(source.compile(launch, "cluster_rnn(problem)"))}};
}

/// With large weights or batches, a few SMs without tensor cores are too slow.
std::optional<Declined> why_no_cluster(const TargetGpu& target, ir::Value anchor) {
  constexpr int64_t kMostBytesPerBlock = 512 << 10;
  constexpr int64_t kMostMultiplicationsPerStep = 1 << 28;
  const ir::Type& weights = anchor.operand(1).type();
  const RnnTiling tiling = choose_tiling(target, anchor);
  if (hidden_size(anchor) > int64_t{tiling.cluster} * tiling.units ||
      weights.bytes().max() / tiling.cluster > kMostBytesPerBlock)
    return decline("{} hidden units are too many for {} blocks", hidden_size(anchor),
                   tiling.cluster);
  if (optimum(anchor.size(0) * weights.count()) * anchor.as<Rnn>()->directions() >
      kMostMultiplicationsPerStep)
    return decline("a batch of {} needs tensor cores", optimum(anchor.size(0)));
  return std::nullopt;
}

bool fits_cluster(const TargetGpu& target, ir::Value composite) {
  return is_usual_rnn(composite) && !why_no_cluster(target, composite);
}

OrDeclined<Candidates> cluster_rnn_candidates(const KernelRequest& request) {
  const ir::Value anchor = request.anchor();
  if (const auto declined = why_no_cluster(request.target, anchor)) return *declined;
  const RnnTiling tiling = choose_tiling(request.target, anchor);
  if (!request.taken_by.empty() && weights_per_thread(anchor, tiling) > kMostHeldWeights)
    return decline("the weights do not fit its registers, so {} is faster", kGridRnn.name);
  // Sequences share a cluster only when the SMs run out. Large clusters may not use them all.
  std::vector<int> choices;
  for (const int64_t sms : {request.target.sm_count * 3 / 4, request.target.sm_count}) {
    int sequences = 1;
    while (sequences < std::min(kMostSequences, tiling.slices()) &&
           request.sampled(block_count(anchor, tiling, sequences)) > sms)
      sequences *= 2;
    find_or_add(choices, sequences);
  }
  return transformed(choices, [&](int sequences) {
    return Candidate{[=] { return make_cluster_rnn(request, tiling, sequences); }};
  });
}

}  // namespace

const Family kClusterRnn{.name = "rnn/cluster",
                         .applies = is_rnn,
                         .candidates = cluster_rnn_candidates,
                         .keeps = fits_cluster};

}  // namespace taut::cuda

// The host side of cluster_rnn.cuh.
#include "backends/cuda/families/list.h"
#include "backends/cuda/families/rnn/operands.h"

namespace taut::cuda {
namespace {

/// How a cluster's blocks share the hidden units, of which a warp takes 4.
struct RnnTiling {
  int cluster;
  int warps;
};

/// Those whose registers hold the weights, from the largest cluster to the smallest.
std::vector<RnnTiling> rnn_tilings(const TargetGpu& target, ir::Value anchor) {
  constexpr int64_t kMostUnits = 256;
  constexpr int64_t kOtherRegisters = 64;  // of a thread
  constexpr int64_t kRegistersOfAnSm = 65536;
  const int64_t hidden = hidden_size(anchor);
  const int64_t registers = round_up(hidden, 16) / 2 + kOtherRegisters;
  std::vector<RnnTiling> tilings;
  const int largest = target.architecture.has.clusters && target.allows_wgmma ? 8 : 1;
  for (int cluster = largest; cluster >= 1 && hidden <= kMostUnits; cluster /= 2) {
    const auto warps = static_cast<int>(ceil_div(hidden, int64_t{4} * cluster));
    if ((cluster == 1 || warps >= 4) && round_up(warps, 4) * 32 * registers <= kRegistersOfAnSm)
      tilings.push_back({cluster, warps});
  }
  return tilings;
}

Dim block_count(ir::Value anchor, const RnnTiling& tiling, int sequences) {
  return ceil_div(anchor.size(0), sequences) * anchor.as<ir::op::Rnn>()->directions() *
         tiling.cluster;
}

plan::Variant make_cluster_rnn(const KernelRequest& request, const RnnTiling& tiling,
                               int sequences) {
  KernelSource source(request, "backends/cuda/families/rnn/cluster_rnn.cuh");
  write_rnn_problem(source, request);
  source.constant("kCluster", tiling.cluster);
  source.constant("kSequences", sequences);
  const KernelStep launch{.name = "taut_cluster_rnn",
                          .blocks = block_count(request.anchor(), tiling, sequences),
                          .threads = 32 * tiling.warps,
                          .cluster = tiling.cluster};
  return {format("persistent RNN, {} sequences in {} blocks", sequences, tiling.cluster),
          {plan::make_step(source.compile(launch, "cluster_rnn(problem)"))}};
}

bool fits_cluster(const TargetGpu& target, ir::Value composite) {
  return is_usual_rnn(composite) && !rnn_tilings(target, composite).empty();
}

OrDeclined<Candidates> cluster_rnn_candidates(const KernelRequest& request) {
  constexpr int kMostSequences = 8;
  const ir::Value anchor = request.anchor();
  std::vector<RnnTiling> tilings = rnn_tilings(request.target, anchor);
  if (tilings.empty())
    return decline("the weights of {} hidden units do not fit its registers", hidden_size(anchor));
  // Large clusters may not be able to use every SM.
  const auto fits_device = [&](const RnnTiling& tiling, int sequences) {
    return request.sampled(block_count(anchor, tiling, sequences)) <=
           request.target.sm_count * 3 / 4;
  };
  while (tilings.size() > 1 && !fits_device(tilings.front(), kMostSequences))
    tilings.erase(tilings.begin());
  return transformed(tilings, [&](const RnnTiling& tiling) {
    // Sequences share a cluster only when the SMs run out, since each makes a step longer.
    int sequences = 1;
    while (sequences < kMostSequences && !fits_device(tiling, sequences)) sequences *= 2;
    return Candidate{[=] { return make_cluster_rnn(request, tiling, sequences); }};
  });
}

}  // namespace

const Family kClusterRnn{.name = "rnn/cluster",
                         .applies = is_rnn,
                         .candidates = cluster_rnn_candidates,
                         .keeps = fits_cluster};

}  // namespace taut::cuda

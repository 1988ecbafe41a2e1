// Persistent RNN (Diamos et al., 2016): one launch runs every step of an LSTM, a GRU or a simple
// RNN, with the recurrence weights kept in registers. It computes in float32, without tensor cores.
//
// A thread block cluster takes one direction and up to 4 sequences, and each of its blocks takes
// some of the hidden units. In a step, a thread multiplies a slice of the hidden state by one
// unit's weights for all gates. Other threads add the slices up, apply the gates, and write the new
// state into the shared memory of every block. Weights that outgrow the registers are read in each
// step.
#pragma once

#include "backends/cuda/device/hopper.cuh"
#include "backends/cuda/families/rnn/cell.cuh"

namespace taut {

template <class P>
concept ClusterRnnProblem = RnnProblem<P> && requires {
  P::kCluster;       // blocks
  P::kUnits;         // of a block, which has kThreads / kUnits slices of the hidden state
  P::kSequences;     // of a cluster
  P::kHoldsWeights;  // in registers
};

/// Hands each step's state to all the blocks of a cluster. Asynchronous stores count their bytes on
/// a barrier, so unlike with the cluster's own barrier, nothing waits for global memory.
template <int kCluster>
struct StateExchange {
  u32 barriers;  ///< One for each copy of the state.

  TAUT_DEVICE void start() const {
    if constexpr (kCluster == 1) {
      __syncthreads();
    } else {
      if (threadIdx.x < 2) barrier_init(barriers + 8 * threadIdx.x, 1);
      fence_barrier_init();
      asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    }
  }

  TAUT_DEVICE void send(u32 step, float* address, float value) const {
    if constexpr (kCluster == 1) {
      *address = value;
    } else {
#pragma unroll
      for (int rank = 0; rank < kCluster; ++rank) {
        asm volatile(
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %2, [%1];" ::"r"(
                peer_address(shared_address(address), rank)),
            "r"(peer_address(barriers + step % 2 * 8, rank)), "r"(__float_as_uint(value))
            : "memory");
      }
    }
  }

  /// Every block sends in every step, after it has read the old state and `products`. So once this
  /// returns, both are free to be written again.
  TAUT_DEVICE void receive(u32 step, u32 bytes) const {
    if constexpr (kCluster == 1) {
      __syncthreads();
    } else {
      if (threadIdx.x == 0) barrier_expect(barriers + step % 2 * 8, bytes);
      barrier_wait_for_peers(barriers + step % 2 * 8, step / 2 % 2);
    }
  }
};

template <ClusterRnnProblem P>
TAUT_DEVICE void cluster_rnn(const P& p) {
  using Index = typename P::Index;
  constexpr int kSlices = P::kThreads / P::kUnits;
  constexpr int kSliceLength = (P::kHidden + kSlices - 1) / kSlices;
  constexpr int kColumns = P::kGates * P::kHidden;
  constexpr int kSent = P::kCluster * P::kUnits * P::kSequences;
  constexpr int kStateLength = kSent + kSlices * P::kSequences;  // the last slice may overhang
  static_assert(P::kSequences <= kSlices);
  // The state is [hidden, sequence]. A step reads one copy, and writes the other.
  extern __shared__ __align__(16) float shared[];
  auto* const states = reinterpret_cast<float(*)[kStateLength]>(shared);
  auto* const products = reinterpret_cast<float(*)[P::kGates][P::kThreads]>(states + 2);
  __shared__ u64 barriers[2];
  const StateExchange<P::kCluster> exchange{shared_address(barriers)};

  Index rest = blockIdx.x;
  const int unit = take_digit<Index>(rest, P::kCluster) * P::kUnits + threadIdx.x % P::kUnits;
  const int direction = take_digit<Index>(rest, P::kDirections);
  const Index first_sequence = rest * P::kSequences;
  const int slice = threadIdx.x / P::kUnits;
  // The threads of the first slices also each keep the state of their unit for one sequence.
  const Index sequence = first_sequence + slice;
  const bool keeps_state = slice < P::kSequences && sequence < p.batch() && unit < P::kHidden;
  const Index place = sequence * P::kHidden + unit;

  const auto weights_at = [&](int i) {
    const int k = slice * kSliceLength + i;
    return each<P::kGates>([&](int gate) {
      return k < P::kHidden && unit < P::kHidden
                 ? p.weight(direction, k * kColumns + gate * P::kHidden + unit)
                 : 0.0F;
    });
  };
  p.dependent_launch.wait();
  const auto held = each<(P::kHoldsWeights ? kSliceLength : 1)>(weights_at);
  const auto bias = each<P::kGates>(
      [&](int gate) { return keeps_state ? p.bias(direction, gate * P::kHidden + unit) : 0.0F; });
  const i64 length = keeps_state ? p.length(sequence) : 0;
  UnitState state;
  if (keeps_state) {
    state.hidden = p.first_hidden(direction, place);
    if constexpr (P::kCell == Cell::lstm) state.cell = p.first_cell(direction, place);
  }
  for (int i = threadIdx.x; i < kStateLength; i += P::kThreads) {
    const int k = i / P::kSequences;
    const Index other = first_sequence + i % P::kSequences;
    states[0][i] =
        k < P::kHidden && other < p.batch() ? p.first_hidden(direction, other * P::kHidden + k) : 0;
    states[1][i] = 0;
  }
  const auto time_of = [&](Index step) {
    return p.is_reverse(direction) ? p.steps() - 1 - step : step;
  };
  const auto projected_at = [&](Index step) {
    const Index row = time_of(step) * p.batch() + sequence;
    return each<P::kGates>([&](int gate) {
      return keeps_state && step < p.steps()
                 ? p.projected(direction, row * kColumns + gate * P::kHidden + unit)
                 : 0.0F;
    });
  };
  auto projected = projected_at(0);
  exchange.start();

  for (Index step = 0; step < p.steps(); ++step) {
    const Index time = time_of(step);
    float accumulators[P::kSequences][P::kGates] = {};
#pragma unroll(P::kHoldsWeights ? kSliceLength : 8)
    for (int i = 0; i < kSliceLength; ++i) {
      const auto weights = P::kHoldsWeights ? held[P::kHoldsWeights ? i : 0] : weights_at(i);
      const auto hidden =
          load<P::kSequences>(&states[step & 1][(slice * kSliceLength + i) * P::kSequences]);
#pragma unroll
      for (int j = 0; j < P::kSequences * P::kGates; ++j) {
        float& sum = accumulators[j / P::kGates][j % P::kGates];
        sum = fmaf(hidden[j / P::kGates], weights[j % P::kGates], sum);
      }
    }
#pragma unroll
    for (int j = 0; j < P::kSequences * P::kGates; ++j)
      products[j / P::kGates][j % P::kGates][threadIdx.x] =
          accumulators[j / P::kGates][j % P::kGates];
    __syncthreads();

    if (slice < P::kSequences) {
      const auto recurred = each<P::kGates>([&](int gate) {
        float sum = bias[gate];
#pragma unroll
        for (int other = 0; other < kSlices; ++other)
          sum += products[slice][gate][other * P::kUnits + threadIdx.x % P::kUnits];
        return sum;
      });
      if (time < length) state = next_state(p, state, projected, recurred);
      exchange.send(step, &states[~step & 1][unit * P::kSequences + slice], state.hidden);
      projected = projected_at(step + 1);
      if constexpr (P::kHasSequenceResult) {
        if (keeps_state)
          p.sequence(direction)[time * p.batch() * P::kHidden + place] =
              time < length ? state.hidden : 0;
      }
    }
    exchange.receive(step, 4 * kSent);
  }

  if (!keeps_state) return;
  p.last_hidden(direction)[place] = state.hidden;
  if constexpr (P::kCell == Cell::lstm) p.last_cell(direction)[place] = state.cell;
}

}  // namespace taut

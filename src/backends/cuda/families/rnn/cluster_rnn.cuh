// Persistent RNN (Diamos et al., 2016): one launch runs every step of an LSTM, a GRU or a simple
// RNN of up to 256 hidden units, with the recurrence weights kept in registers.
//
// A thread block cluster takes one direction and up to 8 sequences, and each of its warps takes 4
// hidden units. In a step, a warp multiplies those units' weights, as the 16 rows of mma.sync, by
// the whole hidden state. Each thread then applies the gates for one unit of one sequence, and the
// warp writes the new state into the shared memory of every block.
#pragma once

#include "backends/cuda/device/fragment.cuh"
#include "backends/cuda/device/hopper.cuh"
#include "backends/cuda/families/rnn/cell.cuh"

namespace taut {

template <class P>
concept ClusterRnnProblem = RnnProblem<P> && requires {
  P::kCluster;    // blocks
  P::kSequences;  // of a cluster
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
      if (threadIdx.x == 0) {
        barrier_init(barriers, 1);
        barrier_init(barriers + 8, 1);
      }
      fence_barrier_init();
      asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    }
  }

  /// The lanes 8 apart hold four adjacent units of one sequence, which go to `address`.
  TAUT_DEVICE void send(u32 step, float* address, float value, bool wanted) const {
    const int lane = threadIdx.x % 32;
    if constexpr (kCluster == 1) {
      if (wanted) address[lane / 8] = value;
    } else {
      const auto units = each<4>([&](int i) { return __shfl_sync(~0U, value, lane % 8 + 8 * i); });
#pragma unroll
      for (int first = 0; first < kCluster; first += 4) {
        const int rank = first + lane / 8;
        if (wanted && rank < kCluster)
          store_to_peer(shared_address(address), barriers + step % 2 * 8, rank, units.at);
      }
    }
  }

  /// Every warp sends in every step, after it has read the old state. So once this returns, that
  /// is free to be written again.
  TAUT_DEVICE void receive(u32 step, u32 bytes) const {
    if constexpr (kCluster == 1) {
      __syncthreads();
    } else {
      if (threadIdx.x == 0) barrier_expect(barriers + step % 2 * 8, bytes);
      barrier_wait_for_peers(barriers + step % 2 * 8, step / 2 % 2);
    }
  }
};

/// A warp's part of the recurrence weights. Row r of the product is unit r % 8 / 2, and gate
/// r % 2 * 2 + r / 8. The order of K is free, so a thread's four elements of a chunk are adjacent.
template <class P>
struct HeldWeights {
  static constexpr int kChunks = (P::kHidden + 15) / 16;
  Lanes<u32, 4> bits[2 * kChunks];

  TAUT_DEVICE HeldWeights(const P& p, int direction, int unit) {
#pragma unroll
    for (int i = 0; i < 2 * kChunks; ++i) {
      bits[i] = each<4>([&](int j) {
        const int k = i / 2 * 16 + threadIdx.x % 4 * 4 + i % 2 * 2 + j / 2;
        const int gate = threadIdx.x / 4 % 2 * 2 + j % 2;
        const bool exists = k < P::kHidden && unit < P::kHidden && gate < P::kGates;
        const u32 weight = __float_as_uint(
            exists ? p.weight(direction, (k * P::kGates + gate) * P::kHidden + unit) : 0.0F);
        return P::kIsTrueFloat32 ? weight : round_to_tf32(weight);
      });
    }
  }

  /// The products for the gates of the thread's own unit and sequence. `state` is the sequence that
  /// it reads for the warp, if `wanted`.
  TAUT_DEVICE Lanes<float, 4> multiply(const float* state, bool wanted) {
    constexpr int kChains = 4;  // so that few products wait for each other
    float sums[kChains][4] = {};
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const auto hidden = load<4>(state + 16 * chunk + threadIdx.x % 4 * 4, wanted);
      const auto b = fragment(each<4>([&](int j) { return __float_as_uint(hidden[j]); }));
#pragma unroll
      for (int i = 2 * chunk; i < 2 * chunk + 2; ++i) {
        // Or the compiler splits the weights before the first step, and runs out of registers.
        if constexpr (P::kIsTrueFloat32 && kChunks > 4) {
#pragma unroll
          for (u32& weight : bits[i].at) asm volatile("" : "+r"(weight));
        }
        multiply_add(sums[i % kChains], fragment(bits[i]), b, i % 2 * 2);
      }
    }
    const auto d =
        each<4>([&](int j) { return (sums[0][j] + sums[1][j]) + (sums[2][j] + sums[3][j]); });
    // Two threads hold two gates each, of two sequences. They swap halves.
    const bool is_odd = threadIdx.x / 4 % 2 != 0;
    const float first = __shfl_xor_sync(~0U, is_odd ? d[0] : d[1], 4);
    const float second = __shfl_xor_sync(~0U, is_odd ? d[2] : d[3], 4);
    return is_odd ? Lanes<float, 4>{first, second, d[1], d[3]}
                  : Lanes<float, 4>{d[0], d[2], first, second};
  }

  /// Unless they are true float32, both operands have been rounded already.
  TAUT_DEVICE static Fragment<P, 4> fragment(const Lanes<u32, 4>& x) {
    return P::kIsTrueFloat32 ? Fragment<P, 4>::of(x) : Fragment<P, 4>{x, {}};
  }
};

template <ClusterRnnProblem P>
TAUT_DEVICE void cluster_rnn(const P& p) {
  using Index = typename P::Index;
  constexpr int kUnits = P::kThreads / 8;                             // of a block
  constexpr int kPitch = (P::kCluster * kUnits + 31) / 32 * 32 + 16;  // rows in different banks
  constexpr int kColumns = P::kGates * P::kHidden;
  // A step reads one copy, and writes the other.
  __shared__ __align__(16) float states[2][P::kSequences][kPitch];
  __shared__ u64 barriers[2];
  const StateExchange<P::kCluster> exchange{shared_address(barriers)};

  const int lane = threadIdx.x % 32;
  Index rest = blockIdx.x;
  const int unit = take_digit<Index>(rest, P::kCluster) * kUnits + threadIdx.x / 8;
  const int direction = take_digit<Index>(rest, P::kDirections);
  const Index first_sequence = rest * P::kSequences;
  const int column = lane % 4 * 2 + lane / 4 % 2;
  const Index sequence = first_sequence + column;
  const bool keeps_state = column < P::kSequences && sequence < p.batch() && unit < P::kHidden;
  const Index place = sequence * P::kHidden + unit;
  const auto as_operand = [](float x) {
    return P::kIsTrueFloat32 ? x : __uint_as_float(round_to_tf32(__float_as_uint(x)));
  };

  p.dependent_launch.wait();
  HeldWeights<P> weights(p, direction, unit);
  const auto bias = each<P::kGates>(
      [&](int gate) { return keeps_state ? p.bias(direction, gate * P::kHidden + unit) : 0.0F; });
  const i64 length = keeps_state ? p.length(sequence) : 0;
  UnitState state;
  if (keeps_state) {
    state.hidden = p.first_hidden(direction, place);
    if constexpr (P::kCell == Cell::lstm) state.cell = p.first_cell(direction, place);
  }
  for (int i = threadIdx.x; i < P::kSequences * kPitch; i += P::kThreads) {
    const int row = i / kPitch, k = i % kPitch;
    const bool exists = k < P::kHidden && first_sequence + row < p.batch();
    states[0][row][k] =
        exists ? as_operand(p.first_hidden(direction, (first_sequence + row) * P::kHidden + k)) : 0;
    states[1][row][k] = 0;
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
    const auto next_projected = projected_at(step + 1);
    const auto products =
        weights.multiply(states[step & 1][lane / 4 % P::kSequences], lane / 4 < P::kSequences);
    const auto recurred = each<P::kGates>([&](int gate) { return products[gate] + bias[gate]; });
    if (time < length) state = next_state(p, state, projected, recurred);
    exchange.send(step, &states[~step & 1][column % P::kSequences][unit - lane / 8],
                  as_operand(state.hidden), column < P::kSequences);
    if constexpr (P::kHasSequenceResult) {
      if (keeps_state)
        p.sequence(direction)[time * p.batch() * P::kHidden + place] =
            time < length ? state.hidden : 0;
    }
    projected = next_projected;
    exchange.receive(step, 4 * P::kCluster * kUnits * P::kSequences);
  }

  if (!keeps_state) return;
  p.last_hidden(direction)[place] = state.hidden;
  if constexpr (P::kCell == Cell::lstm) p.last_cell(direction)[place] = state.cell;
}

}  // namespace taut

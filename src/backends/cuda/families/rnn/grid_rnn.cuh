// Persistent RNN (Diamos et al., 2016) over the whole device, for large layers and batches. The
// recurrence weights stay in shared memory, and the blocks of a cooperative launch pass the state
// to each other through global memory.
//
// A task is one direction, a few tiles of 8 hidden units, and a share of the sequences. Its warps
// multiply 16 sequences by a slice of the hidden state each, on tensor cores. Then the threads add
// the slices up, apply the gates, and write the new state to global memory. A GPU with too few SMs
// gives a block several tasks, and the block then loads their weights in every step.
#pragma once

#include "backends/cuda/device/fragment.cuh"
#include "backends/cuda/families/rnn/cell.cuh"

namespace taut {

template <class P>
concept GridRnnProblem = RnnProblem<P> && requires(const P p) {
  typename P::Weight;  // in shared memory
  P::kUnitTiles;       // of a task
  P::kRowTiles;        // of 16 sequences, that a block takes at once
  P::kBatchParts;
  p.states();  // two copies of [direction, sequence, kHidden rounded up to 8], as bits
};

// No barrier separates the steps, since one would cost two more trips to L2. Instead each element
// of the state has a tag in its lowest bit, which flips each time that its copy is written, and
// readers wait for the tag. Nothing is overwritten too early: a block writes step t + 2 only once
// it has read step t + 1 from all the others, which they write after they have read step t.

TAUT_DEVICE u32 tag_of_step(u32 step) { return step / 2 % 2; }

TAUT_DEVICE void publish(u32* address, float value, u32 step) {
  const u32 bits = (__float_as_uint(value) & ~1U) | tag_of_step(step);
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(address), "r"(bits) : "memory");
}

TAUT_DEVICE void reload(Lanes<u32, 4>& bits, const u32* address) {
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits[0]), "=r"(bits[1]), "=r"(bits[2]), "=r"(bits[3])
               : "l"(address)
               : "memory");
}

template <class P>
struct GridRnn {
  using Index = typename P::Index;
  static constexpr int kUnits = 8 * P::kUnitTiles, kRows = 16 * P::kRowTiles;
  static constexpr int kUnitGroups = (P::kHidden + kUnits - 1) / kUnits;
  static constexpr int kTasks = P::kDirections * kUnitGroups * P::kBatchParts;
  static constexpr int kPitch = (P::kHidden + 7) / 8 * 8;
  static constexpr int kChunks = (P::kHidden + 15) / 16;  // of the hidden state
  static constexpr int kSlices = P::kThreads / 32 / P::kRowTiles;
  static constexpr int kTiles = P::kUnitTiles * P::kGates;  // of 8 columns
  static constexpr int kColumns = P::kGates * P::kHidden;

  struct Shared {
    /// Each lane's four are adjacent. The order of K is free, as long as both operands agree.
    typename P::Weight weights[kChunks][kTiles][32][4];
    float products[kSlices][kRows][8 * (kTiles | 1)];  // the extra spreads rows over the banks
  };

  const P& p;
  Shared& shared;
  int direction, first_unit;

  TAUT_DEVICE u32* state(Index step, Index sequence) const {
    return p.states() + (((step & 1) * P::kDirections + direction) * p.batch() + sequence) * kPitch;
  }

  TAUT_DEVICE void load_weights() const {
#pragma unroll 16
    for (int i = threadIdx.x; i < 16 * kChunks * kTiles * 8; i += P::kThreads) {
      const int k = i / (8 * kTiles), tile = i / 8 % kTiles;
      const int unit = first_unit + tile / P::kGates * 8 + i % 8;
      const float weight =
          k < P::kHidden && unit < P::kHidden
              ? p.weight(direction, k * kColumns + tile % P::kGates * P::kHidden + unit)
              : 0.0F;
      shared.weights[k / 16][tile][i % 8 * 4 + k % 16 / 4][k % 4] =
          narrow<typename P::Weight>(weight);
    }
    __syncthreads();
  }

  /// Four units from `k_of(i)` on, of the sequence `sequence_of(i)`, once they have been written.
  template <int kCount, class UnitOf, class SequenceOf>
  TAUT_DEVICE auto await_state(Index step, UnitOf k_of, SequenceOf sequence_of) const {
    Lanes<Lanes<u32, 4>, kCount> bits = {};
    auto is_missing =
        each<kCount>([&](int i) { return k_of(i) < P::kHidden && sequence_of(i) < p.batch(); });
    for (bool waits = true; waits;) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (is_missing[i]) reload(bits[i], state(step, sequence_of(i)) + k_of(i));
      }
      waits = false;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        u32 stale = 0;
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          if (P::kHidden % 4 == 0 || k_of(i) + j < P::kHidden)
            stale |= bits[i][j] ^ tag_of_step(step);
        }
        is_missing[i] = is_missing[i] && stale % 2 != 0;
        waits = waits || is_missing[i];
      }
    }
    __syncwarp();
    return each<kCount>([&](int i) { return each<4>([&](int j) { return bits[i][j] & ~1U; }); });
  }

  /// Fills `products` for the sequences from `first` on.
  TAUT_DEVICE void multiply(Index step, Index first) const {
    const int lane = threadIdx.x % 32, slice = threadIdx.x / 32 / P::kRowTiles;
    const int row = threadIdx.x / 32 % P::kRowTiles * 16 + lane / 4;
    float sums[kTiles][4] = {};
    // Chunks whose loads are in flight together.
    constexpr int kAtOnce = kChunks > 2 * kSlices ? 4 : (kChunks + kSlices - 1) / kSlices;
    for (int next = slice; next < kChunks; next += kAtOnce * kSlices) {
      const auto hidden = await_state<2 * kAtOnce>(
          step, [&](int i) { return (next + i / 2 * kSlices) * 16 + lane % 4 * 4; },
          [&](int i) { return first + row + i % 2 * 8; });
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int chunk = next + i * kSlices;
        if (chunk >= kChunks) break;
        const auto a = each<2>([&](int half) {
          return Fragment<P, 4>::of(
              each<4>([&](int j) { return hidden[2 * i + j % 2][2 * half + j / 2]; }));
        });
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
          const auto weights = load<4>(shared.weights[chunk][tile][lane]);
          const auto bits = each<4>([&](int j) { return __float_as_uint(weights[j]); });
          // 16-bit floats are tf32 as they are.
          const auto b =
              kIsHalf<typename P::Weight> ? Fragment<P, 4>{bits, {}} : Fragment<P, 4>::of(bits);
          multiply_add(sums[tile], a[0], b);
          multiply_add(sums[tile], a[1], b, 2);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i) {
      store<2>(&shared.products[slice][row + i % 2 * 8][i / 2 * 8 + lane % 4 * 2],
               each<2>([&](int j) { return sums[i / 2][i % 2 * 2 + j]; }));
    }
  }

  /// Each unit's state lives in the results, where only one thread touches it.
  TAUT_DEVICE void advance(Index step, Index first) const {
    constexpr int kOwn = (kRows * kUnits + P::kThreads - 1) / P::kThreads;
    const Index time = p.is_reverse(direction) ? p.steps() - 1 - step : step;
    struct Unit {
      int row, offset;
      bool exists, is_running;
      UnitState state;
      Lanes<float, P::kGates> projected, bias;
    };
    const auto own = each<kOwn>([&](int i) {
      const int number = i * P::kThreads + threadIdx.x;
      Unit u{number / kUnits, number % kUnits};
      const Index sequence = first + u.row;
      const int unit = first_unit + u.offset;
      u.exists = u.row < kRows && sequence < p.batch() && unit < P::kHidden;
      if (!u.exists) return u;
      u.is_running = time < p.length(sequence);
      u.state.hidden = p.last_hidden(direction)[sequence * P::kHidden + unit];
      if constexpr (P::kCell == Cell::lstm)
        u.state.cell = p.last_cell(direction)[sequence * P::kHidden + unit];
#pragma unroll
      for (int gate = 0; gate < P::kGates; ++gate) {
        const int column = gate * P::kHidden + unit;
        u.projected[gate] =
            p.projected(direction, (time * p.batch() + sequence) * kColumns + column);
        u.bias[gate] = p.bias(direction, column);
      }
      return u;
    });
    multiply(step, first);
    __syncthreads();
#pragma unroll
    for (const Unit& u : own.at) {
      if (!u.exists) continue;
      const auto recurred = each<P::kGates>([&](int gate) {
        float sum = u.bias[gate];
#pragma unroll
        for (int slice = 0; slice < kSlices; ++slice)
          sum +=
              shared.products[slice][u.row][(u.offset / 8 * P::kGates + gate) * 8 + u.offset % 8];
        return sum;
      });
      const UnitState next = u.is_running ? next_state(p, u.state, u.projected, recurred) : u.state;
      const int unit = first_unit + u.offset;
      const Index place = (first + u.row) * P::kHidden + unit;
      publish(state(step + 1, first + u.row) + unit, next.hidden, step + 1);
      p.last_hidden(direction)[place] = next.hidden;
      if constexpr (P::kCell == Cell::lstm) p.last_cell(direction)[place] = next.cell;
      if constexpr (P::kHasSequenceResult) {
        p.sequence(direction)[time * p.batch() * P::kHidden + place] =
            u.is_running ? next.hidden : 0;
      }
    }
    __syncthreads();  // before `products` or the weights change
  }
};

/// Runs first, with a thread for each element of one copy of `states`.
template <GridRnnProblem P>
TAUT_DEVICE void start_grid_rnn(const P& p) {
  using Index = typename P::Index;
  constexpr int kPitch = GridRnn<P>::kPitch;
  const Index position = static_cast<Index>(blockIdx.x) * P::kThreads + threadIdx.x;
  Index rest = position;
  const int unit = take_digit<Index>(rest, kPitch);
  const Index place = take_digit<Index>(rest, p.batch()) * P::kHidden + unit;
  const int direction = rest;
  p.dependent_launch.wait();
  if (direction >= P::kDirections) return;
  const float hidden = unit < P::kHidden ? p.first_hidden(direction, place) : 0;
  publish(p.states() + position, hidden, 0);
  // The other copy is as a step before would have left it. Its padding stays 0.
  publish(p.states() + position + P::kDirections * p.batch() * kPitch, 0, -1);
  if (unit >= P::kHidden) return;
  p.last_hidden(direction)[place] = hidden;
  if constexpr (P::kCell == Cell::lstm)
    p.last_cell(direction)[place] = p.first_cell(direction, place);
}

/// No dependent launch: every block must be on the device at once.
template <GridRnnProblem P>
TAUT_DEVICE void grid_rnn(const P& p) {
  using Rnn = GridRnn<P>;
  using Index = typename P::Index;
  extern __shared__ __align__(16) u8 shared[];
  for (Index step = 0; step < p.steps(); ++step) {
    for (int task = blockIdx.x; task < Rnn::kTasks; task += gridDim.x) {
      int rest = task;
      const int first_unit = take_digit(rest, Rnn::kUnitGroups) * Rnn::kUnits;
      const int direction = take_digit<int>(rest, P::kDirections);
      const Rnn rnn{p, *reinterpret_cast<typename Rnn::Shared*>(shared), direction, first_unit};
      if (step == 0 || gridDim.x < Rnn::kTasks) rnn.load_weights();
      for (Index first = rest * Rnn::kRows; first < p.batch(); first += P::kBatchParts * Rnn::kRows)
        rnn.advance(step, first);
    }
  }
}

}  // namespace taut

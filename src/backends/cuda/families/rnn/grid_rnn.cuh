// Persistent RNN (Diamos et al., 2016) over the whole device, for large layers and batches. The
// recurrence weights stay in shared memory, and a cooperative launch meets at one barrier a step.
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
  p.states();    // two copies of [direction, sequence, kHidden rounded up to 8]
  p.arrivals();  // at the barrier, since the launch
};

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

  TAUT_DEVICE float* state(Index step, Index sequence) const {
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

  /// Fills `products` for the sequences from `first` on.
  TAUT_DEVICE void multiply(Index step, Index first) const {
    const int lane = threadIdx.x % 32, slice = threadIdx.x / 32 / P::kRowTiles;
    const int row = threadIdx.x / 32 % P::kRowTiles * 16 + lane / 4;
    float sums[kTiles][4] = {};
    constexpr int kAtOnce = 4;  // chunks whose loads are in flight together
    for (int next = slice; next < kChunks; next += kAtOnce * kSlices) {
      const auto hidden = each<2 * kAtOnce>([&](int i) {
        const int k = (next + i / 2 * kSlices) * 16 + lane % 4 * 4;
        const Index sequence = first + row + i % 2 * 8;
        return load<4>(state(step, sequence) + k, k < kPitch && sequence < p.batch());
      });
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int chunk = next + i * kSlices;
        if (chunk >= kChunks) break;
        const auto a = each<2>([&](int half) {
          return Fragment<P, 4>::of(each<4>(
              [&](int j) { return __float_as_uint(hidden[2 * i + j % 2][2 * half + j / 2]); }));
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
      state(step + 1, first + u.row)[unit] = p.last_hidden(direction)[place] = next.hidden;
      if constexpr (P::kCell == Cell::lstm) p.last_cell(direction)[place] = next.cell;
      if constexpr (P::kHasSequenceResult) {
        p.sequence(direction)[time * p.batch() * P::kHidden + place] =
            u.is_running ? next.hidden : 0;
      }
    }
    __syncthreads();  // before `products` or the weights change, and before the grid's barrier
  }
};

/// The block's threads must have met just before. Its writes become visible to all other blocks.
TAUT_DEVICE void synchronize_grid(u32* arrivals, u32 round) {
  if (threadIdx.x == 0) {
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(arrivals) : "memory");
    for (u32 seen = 0;;) {
      asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(arrivals) : "memory");
      if (static_cast<i32>(seen - round * gridDim.x) >= 0) break;  // also once it has wrapped
    }
  }
  __syncthreads();
}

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
  if (position == 0) *p.arrivals() = 0;
  if (direction >= P::kDirections) return;
  const float hidden = unit < P::kHidden ? p.first_hidden(direction, place) : 0;
  p.states()[position] = hidden;
  p.states()[position + P::kDirections * p.batch() * kPitch] = 0;  // its padding stays so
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
    if (step > 0) synchronize_grid(p.arrivals(), step);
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

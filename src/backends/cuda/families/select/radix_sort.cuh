// A stable argsort of long rows: LSD radix sort, with two kernels for each digit of 8 bits.
//
// A block takes one part of a row. The first kernel counts its digits. The second adds the counts
// up, and each warp then places a piece of the part in order.
#pragma once

#include "backends/cuda/device/radix_select.cuh"

namespace taut {

/// sort.cpp writes these members. A block has a thread for each value of a digit.
template <class P>
concept RadixSortProblem = KernelProblem<P> && P::kThreads == 256 && requires(const P p, i64 i) {
  P::kShift;  // of the digit
  p.length(), p.parts(), p.part_length();
  p.key(i);    // an unsigned number, by the position in all rows
  p.counts();  // the address of [row, part, digit]
  p.to();
  requires P::kShift == 0 || requires { p.from(); };
};

template <class P>
struct RadixPart {
  using Index = typename P::Index;
  const P& p;
  Index row = blockIdx.x;
  Index part = take_digit(row, p.parts());
  i64 first = i64{part} * p.part_length();
  i64 end = fn::min<i64>(first + p.part_length(), p.length());

  /// Of the element that the earlier digits have put at `place`.
  TAUT_DEVICE i64 position_at(i64 place) const {
    if constexpr (P::kShift == 0) {
      return place;
    } else {
      return p.from()[i64{row} * p.length() + place];
    }
  }
  TAUT_DEVICE u32 digit_of(i64 position) const {
    return p.key(i64{row} * p.length() + position) >> P::kShift & 255;
  }
};

template <RadixSortProblem P>
TAUT_DEVICE void count_digits(const P& p) {
  __shared__ u32 counts[256];
  const RadixPart<P> own{p};
  counts[threadIdx.x] = 0;
  __syncthreads();
  p.dependent_launch.wait();
#pragma unroll 4
  for (i64 place = own.first + threadIdx.x; place < own.end; place += P::kThreads)
    atomicAdd(&counts[own.digit_of(own.position_at(place))], 1);
  __syncthreads();
  p.counts()[i64{blockIdx.x} * 256 + threadIdx.x] = counts[threadIdx.x];
}

template <RadixSortProblem P>
TAUT_DEVICE void place_by_digit(const P& p) {
  constexpr int kWarps = P::kThreads / 32;
  __shared__ u32 counts[kWarps][256];
  __shared__ i64 starts[kWarps][256];
  const RadixPart<P> own{p};
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const i64 piece = (p.part_length() + kWarps - 1) / kWarps;
  const i64 first = own.first + warp * piece, end = fn::min(first + piece, own.end);
  for (auto& of_warp : counts) of_warp[threadIdx.x] = 0;
  __syncthreads();
  p.dependent_launch.wait();
#pragma unroll 4
  for (i64 place = first + lane; place < end; place += 32)
    atomicAdd(&counts[warp][own.digit_of(own.position_at(place))], 1);

  i64 total = 0, earlier = 0;
#pragma unroll 16
  for (int part = 0; part < p.parts(); ++part) {
    const u32 count = p.counts()[(i64{own.row} * p.parts() + part) * 256 + threadIdx.x];
    total += count;
    earlier += part < own.part ? count : 0;
  }
  // The scan's barriers also complete `counts`.
  i64 start =
      earlier + scan_block<P::kThreads>(i64{0}, total, [](i64 a, i64 b) { return a + b; }).before;
  for (int other = 0; other < kWarps; ++other) {
    starts[other][threadIdx.x] = start;
    start += counts[other][threadIdx.x];
  }
  __syncthreads();

  for (i64 place = first + lane; place - lane < end; place += 32) {
    const bool exists = place < end;
    const i64 position = exists ? own.position_at(place) : 0;
    const u32 digit = exists ? own.digit_of(position) : 256;
    const u32 peers = __match_any_sync(~0U, digit);
    const int rank = __popc(peers & ((1U << lane) - 1));
    if (exists) p.to()[i64{own.row} * p.length() + starts[warp][digit] + rank] = position;
    __syncwarp();
    if (exists && rank == 0) starts[warp][digit] += __popc(peers);
    __syncwarp();
  }
}

}  // namespace taut

// Scatter whose results repeat, and whose cost follows the number of updates.
//
// The first kernel copies the data, unless the result is in the data's memory. Where updates
// replace their rows, an atomic maximum finds the last one for each row, and only that one is
// written. Other updates are sorted by their rows, and the threads of a row's first update apply
// all of them in order.
#pragma once

#include "backends/cuda/device/problem.cuh"

namespace taut {

/// scatter.cpp writes these members.
template <class P>
concept ScatterProblem = KernelProblem<P> && requires(const P p) {
  typename P::Element;
  P::kReplaces;
  p.rows(), p.width(), p.update_count();
  p.data(), p.updates(), p.result();  // addresses
  p.targets();                        // the row of each update
};

template <class P>
concept ReplacingProblem = ScatterProblem<P> && requires(const P p) {
  p.last_update();  // the address of a number for each row, which only means something in targets
};

template <class P>
concept CombiningProblem = ScatterProblem<P> &&
    requires(const P p, ComputeType<typename P::Element> update) {
  P::kLanes;                  // adjacent columns of a thread
  p.order();                  // the updates' positions, sorted by their rows
  p.combine(update, update);  // with the old value second
};

template <class P>
TAUT_DEVICE bool is_row(const P& p, i64 target) {
  return target >= 0 && target < p.rows();
}

/// A grid of any size does all the work, so a small one costs little when there is none.
template <ScatterProblem P>
TAUT_DEVICE void prepare_scatter(const P& p) {
  const i64 first = i64{blockIdx.x} * P::kThreads + threadIdx.x;
  const i64 stride = i64{gridDim.x} * P::kThreads;
  p.dependent_launch.wait();
  if constexpr (P::kReplaces) {
    for (i64 update = first; update < p.update_count(); update += stride) {
      if (const i64 row = p.targets()[update]; is_row(p, row)) p.last_update()[row] = 0;
    }
  }
  if (p.data() == p.result()) return;
  // All buffers are aligned to 16 bytes.
  constexpr int kPerPiece = sizeof(uint4) / sizeof(typename P::Element);
  const i64 count = i64{p.rows()} * p.width();
  for (i64 piece = first; piece < count / kPerPiece; piece += stride)
    reinterpret_cast<uint4*>(p.result())[piece] = reinterpret_cast<const uint4*>(p.data())[piece];
  if (const i64 i = count / kPerPiece * kPerPiece + first; i < count) p.result()[i] = p.data()[i];
}

/// A thread takes one update.
template <ReplacingProblem P>
TAUT_DEVICE void find_last_updates(const P& p) {
  const i64 update = i64{blockIdx.x} * P::kThreads + threadIdx.x;
  p.dependent_launch.wait();
  if (update >= p.update_count()) return;
  if (const i64 row = p.targets()[update]; is_row(p, row)) atomicMax(p.last_update() + row, update);
}

/// A thread takes one element of an update.
template <ReplacingProblem P>
TAUT_DEVICE void replace_rows(const P& p) {
  using Index = typename P::Index;
  const Index element = static_cast<Index>(blockIdx.x) * P::kThreads + threadIdx.x;
  Index update = element;
  const Index column = take_digit(update, p.width());
  p.dependent_launch.wait();
  if (update >= p.update_count()) return;
  const i64 row = p.targets()[update];
  if (is_row(p, row) && p.last_update()[row] == update)
    p.result()[row * p.width() + column] = p.updates()[element];
}

/// A thread takes a few columns of a place in the sorted updates.
template <CombiningProblem P>
TAUT_DEVICE void combine_rows(const P& p) {
  using Index = typename P::Index;
  constexpr int kAtOnce = 8;  // updates whose loads are in flight together
  Index next = static_cast<Index>(blockIdx.x) * P::kThreads + threadIdx.x;
  const Index column = take_digit<Index>(next, p.width() / P::kLanes) * P::kLanes;
  p.dependent_launch.wait();
  if (next >= p.update_count()) return;
  const i64 row = p.targets()[p.order()[next]];
  if (!is_row(p, row) || (next > 0 && p.targets()[p.order()[next - 1]] == row)) return;
  auto* const elements = p.result() + row * p.width() + column;
  auto values = load<P::kLanes>(elements);
  for (bool has_more = true; has_more; next += kAtOnce) {
    const auto numbers = each<kAtOnce>(
        [&](int i) { return p.order()[fn::min<i64>(i64{next} + i, p.update_count() - 1)]; });
    const auto is_own = each<kAtOnce>([&](int i) {
      return (p.targets()[numbers[i]] == row) & (i64{next} + i < p.update_count());
    });
    const auto updates = each<kAtOnce>([&](int i) {
      return load<P::kLanes>(p.updates() + numbers[i] * p.width() + column, is_own[i]);
    });
#pragma unroll
    for (int i = 0; i < kAtOnce * P::kLanes; ++i) {
      auto& value = values[i % P::kLanes];
      if (is_own[i / P::kLanes]) value = p.combine(updates[i / P::kLanes][i % P::kLanes], value);
    }
    has_more = is_own[kAtOnce - 1];
  }
  store<P::kLanes>(elements, values);
}

}  // namespace taut

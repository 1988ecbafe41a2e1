// FlashAttention without tensor cores (Dao et al., 2022, arXiv:2205.14135), in float32 arithmetic,
// for any element type, head size and alignment. It is the reference for the other two kernels.
//
// A warp takes 4 or 8 queries through the keys, 32 at a time, in one stage of shared memory. Each
// lane scores one key, and then accumulates some columns of the values.
#pragma once

#include "backends/cuda/device/thread_group.cuh"
#include "backends/cuda/families/attention/problem.cuh"

namespace taut {

template <TiledAttentionProblem P>
TAUT_DEVICE void scalar_attention(const P& all) {
  constexpr int kRows = P::kWarpRows;
  constexpr int kBlockRows = P::kThreads / 32 * kRows;
  constexpr int kKeyPitch = P::kDepth | 1;  // odd, so that the lanes' keys lie in different banks
  constexpr int kColumns = (P::kValueDepth + 31) / 32;
  extern __shared__ float tiles[];
  float* const queries = tiles;
  float* const keys = queries + kBlockRows * P::kDepth;
  float* const values = keys + 32 * kKeyPitch;

  QueryBlock<P, kBlockRows> block(all);
  all.dependent_launch.wait();
  const auto& p = sequence_of(all, block.batch);
  if (!block.enter(p)) return;
  const int lane = threadIdx.x % 32;
  const int warp_row = threadIdx.x / 32 * kRows;
  const auto stage = [&](float* tile, int pitch, int rows, int width, int first, int end,
                         auto row_at) {
    for (int i = threadIdx.x; i < rows * width; i += P::kThreads) {
      tile[i / width * pitch + i % width] =
          first + i / width < end ? widen(row_at(first + i / width)[i % width]) : 0;
    }
  };
  stage(queries, P::kDepth, kBlockRows, P::kDepth, block.first_row, p.queries(),
        [&](int i) { return p.query(block.batch, block.head, i); });

  auto largest = each<kRows>([](int) { return -infinity(); });
  float total[kRows] = {};
  float accumulators[kRows][kColumns] = {};
  for (int first = 0; first < block.key_end; first += 32) {
    __syncthreads();  // the last tile has been read
    stage(keys, kKeyPitch, 32, P::kDepth, first, p.keys(),
          [&](int i) { return p.key(block.batch, block.head, i); });
    stage(values, P::kValueDepth, 32, P::kValueDepth, first, p.keys(),
          [&](int i) { return p.value(block.batch, block.head, i); });
    __syncthreads();

    float scores[kRows] = {};
#pragma unroll 8
    for (int d = 0; d < P::kDepth; ++d) {
#pragma unroll
      for (int r = 0; r < kRows; ++r)
        scores[r] =
            fmaf(queries[(warp_row + r) * P::kDepth + d], keys[lane * kKeyPitch + d], scores[r]);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const int row = ::min(block.first_row + warp_row + r, static_cast<int>(p.queries()) - 1);
      float score = -infinity();
      if (first + lane < block.visible_keys(p, row)) {
        const float bias = bias_in_base_2(bias_of(p, block.batch, block.head, row, first + lane));
        score = biased_score(p, capped_score(p, scores[r]), bias, fn::kLog2E);
      }
      const float most = reduce_thread_group<32, 1, P::kThreads>(
          fmaxf(score, largest[r]), [](float a, float b) { return fmaxf(a, b); });
      const float correction = exp2f(largest[r] - row_shift(most));
      largest[r] = most;
      scores[r] = exp2f(score - row_shift(most));
      total[r] = total[r] * correction + scores[r];
#pragma unroll
      for (int c = 0; c < kColumns; ++c) accumulators[r][c] *= correction;
    }
#pragma unroll 4
    for (int key = 0; key < 32; ++key) {
      const auto value = each<kColumns>([&](int c) {
        return values[key * P::kValueDepth + ::min(c * 32 + lane, P::kValueDepth - 1)];
      });
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const float probability = __shfl_sync(~0U, scores[r], key);
#pragma unroll
        for (int c = 0; c < kColumns; ++c)
          accumulators[r][c] = fmaf(probability, value[c], accumulators[r][c]);
      }
    }
  }

#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const float scale =
        p.result_factor() * row_scale(p, reduce_thread_group<32, 1, P::kThreads>(
                                             total[r], [](float a, float b) { return a + b; }));
    const int row = block.first_row + warp_row + r;
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      if (row < p.queries() && c * 32 + lane < P::kValueDepth) {
        p.result(block.batch, block.head, row)[c * 32 + lane] =
            narrow<typename P::Result>(accumulators[r][c] * scale);
      }
    }
  }
}

}  // namespace taut

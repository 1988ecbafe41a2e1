// GEMM with 2:4 sparse weights on Hopper, by wgmma.mma_async.sp, on 16-bit or 8-bit operands. It is
// gemm/swapped_gemm.cuh with weights that run/sparse_weights.cpp has compressed into pieces. A
// piece lies in memory as it does in a stage, so one bulk copy loads it.
#pragma once

#include "backends/cuda/device/swapped_weights.cuh"

namespace taut::sparse {

/// As run/sparse_layout.h describes them. A column has one piece for each of kBlocksK steps.
template <class P>
concept HasSparsePieces = requires(const P p) {
  p.pieces(), P::kBlocksK;
  P::kPieceBytes, P::kValueBytes, P::kMetadataWords;
};

template <HasSparsePieces P>
class SparseWeights {
  static constexpr auto c = P::kConfig;
  static constexpr int kPieceColumns = 64;
  static constexpr int kPieces = c.tile_n / kPieceColumns;

 public:
  static constexpr int kCountedBytes = kPieces * P::kPieceBytes;
  static constexpr int kUnroll = 2;  // so that a wgmma in flight keeps its register of metadata

  TAUT_DEVICE explicit SparseWeights(int first_column) : first_column_(first_column) {}

  TAUT_DEVICE static void load(const P& p, const TensorMap& /*map*/, gemm::WeightStage stage,
                               u32 barrier) {
    if (!elect_one()) return;
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      // Columns past the edge repeat the last, since metadata of zeros would not be valid.
      const i64 strip = ::min(stage.left / kPieceColumns + i, (P::kN - 1) / kPieceColumns);
      bulk_load(shared_address(stage.memory) + i * P::kPieceBytes, barrier,
                p.pieces() + (strip * P::kBlocksK + stage.step) * P::kPieceBytes, P::kPieceBytes);
    }
  }

  template <class OnIssued>
  TAUT_DEVICE void multiply(const P& /*p*/, gemm::WeightStage stage, u32 x,
                            gemm::SwappedAccumulators<P>& accumulators, OnIssued on_issued) const {
    constexpr int kWords = P::kMetadataWords;
    const u32 first = shared_address(stage.memory) + first_column_ / kPieceColumns * P::kPieceBytes;
    const auto metadata = each<c.column_blocks() * kWords>([&](int j) {
      return load_word(first + j / kWords * P::kPieceBytes + P::kValueBytes +
                       4 * (j % kWords * 128 + threadIdx.x % 128));
    });
    const u64 a = matrix_descriptor<64>(first), b = matrix_descriptor(x);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < c.column_blocks(); ++i)
      wgmma_sparse<typename P::Element, 0>(
          accumulators[i], advance_descriptor(a, i * P::kPieceBytes), b, metadata[i * kWords]);
#pragma unroll
    for (int i = 0; i < c.column_blocks(); ++i)
      wgmma_sparse<typename P::Element, kWords == 1 ? 1 : 0>(
          accumulators[i], advance_descriptor(a, i * P::kPieceBytes + 32),
          advance_descriptor(b, 64), metadata[i * kWords + kWords - 1]);
    wgmma_commit();
    wgmma_wait<1>();
    on_issued();
  }

  TAUT_DEVICE static void finish(const P& /*p*/, int /*column*/,
                                 typename P::Accumulator* /*accumulators*/) {}

 private:
  int first_column_;
};

}  // namespace taut::sparse

// Compresses 2:4 sparse weights for wgmma.mma_async.sp, when they are loaded.
#include "backends/cuda/run/sparse_weights.h"

#include <array>
#include <bit>
#include <cstring>

#include "backends/cuda/run/sparse_layout.h"
#include "base/error.h"

namespace taut::cuda {
namespace {

using sparse::kPieceColumns;

/// The byte, and the shift in it, of the metadata for a row's group of four. The PTX ISA's figures
/// for m64nNk32 and m64nNk64 say which thread holds it.
std::pair<int, int> metadata_place(sparse::Piece piece, int row, int group) {
  const int quad = row / 16 * 32 + row % 8 * 4, half = row / 8 % 2;
  const int nibble = piece.element_bytes == 2
                         ? 8 * (quad + group / 4) + 4 * half + group % 4
                         : 8 * (group / 16 * 128 + quad + group / 8 % 2 * 2 + half) + group % 8;
  return {sparse::kValueBytes + nibble / 2, nibble % 2 * 4};
}

/// `Bits` is an unsigned integer of an element's size.
template <class Bits>
void compress_column(const SparseWeights& weights, const Bits* dense, int64_t column,
                     std::uint8_t* pieces) {
  constexpr sparse::Piece kPiece{sizeof(Bits)};
  constexpr int kGroups = kPiece.length() / 4;
  const Bits magnitude = static_cast<Bits>(~Bits{}) >> (weights.type == DataType::int8 ? 0 : 1);
  const int64_t steps = ceil_div(weights.k, kPiece.length());
  // A thread's two rows of wgmma's operand, 8 apart, are adjacent columns.
  const auto row =
      static_cast<int>(column % kPieceColumns / 16 * 16 + column % 16 / 2 + column % 2 * 8);
  for (int64_t group = 0; group < steps * kGroups; ++group) {
    std::array<Bits, 4> values{};
    if (column < weights.n && 4 * group < weights.k)
      std::memcpy(values.data(), dense + column * weights.k + 4 * group, sizeof values);
    unsigned kept = 0;
    for (int i = 0; i < 4; ++i) kept |= static_cast<unsigned>((values[i] & magnitude) != 0) << i;
    for (int i = 0; i < 2; ++i) kept |= (kept & (kept - 1)) == 0 ? kept + 1 : 0;  // zeros fill up
    const int first = std::countr_zero(kept), second = static_cast<int>(std::bit_width(kept)) - 1;
    if (kept != (1U << first | 1U << second)) {
      fail(ErrorCode::invalid_plan,
           "a kernel needs 2:4 sparse weights, but column {} has more than two nonzeros from "
           "element {} on",
           column, 4 * group);
    }
    std::uint8_t* piece =
        pieces + (column / kPieceColumns * steps + group / kGroups) * kPiece.bytes();
    const auto within = static_cast<int>(group % kGroups);
    const std::array pair{values[first], values[second]};
    const int place = row * 64 + (within * 2 * kPiece.element_bytes ^ row / 2 % 4 * 16);
    std::memcpy(piece + place, pair.data(), sizeof pair);
    const auto [byte, shift] = metadata_place(kPiece, row, within);
    piece[byte] |= (first | second << 2) << shift;
  }
}

}  // namespace

int64_t compressed_bytes(const SparseWeights& weights) {
  const sparse::Piece piece{element_bytes(weights.type)};
  return ceil_div(weights.n, kPieceColumns) * ceil_div(weights.k, piece.length()) * piece.bytes();
}

Tensor compress(const SparseWeights& weights, const void* dense) {
  Tensor result(weights.type, {weights.n, weights.k});
  invariant(compressed_bytes(weights) <= result.bytes(), "compressed weights take no more room");
  auto* const pieces = static_cast<std::uint8_t*>(result.data());
  for (int64_t column = 0; column < round_up(weights.n, kPieceColumns); ++column) {
    if (is_half(weights.type)) {
      compress_column(weights, static_cast<const std::uint16_t*>(dense), column, pieces);
    } else {
      compress_column(weights, static_cast<const std::uint8_t*>(dense), column, pieces);
    }
  }
  return result;
}

}  // namespace taut::cuda

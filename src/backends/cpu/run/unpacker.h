// Reading weight-only quantized weights, a row at a time.
#pragma once

#include <bit>

#include "backends/cpu/run/cpu.h"
#include "backends/cpu/run/simd.h"

namespace taut::cpu {

class Unpacker {
 public:
  Unpacker(const loop::PackedWeights& weights, const runtime::Call& call)
      : weights_(weights),
        call_(call),
        halves_(2 * weights.row_bytes()),
        zeros_(weights.row_blocks() + kSpare, static_cast<float>(weights.default_zero_point)) {}

  /// Gives one element of the result for each row of weights from `first` on.
  void multiply_halves(const float* arranged, int64_t first, int64_t count, float* result) {
    const int64_t blocks = weights_.row_blocks();
    const int64_t row_bytes = weights_.row_bytes();
    const bool has_zeros = weights_.zeros.buffer >= 0;
    const std::uint8_t* values = go_to(first, count);
    for (int64_t i = 0; i < count; ++i) {
      result[i] = simd::inner_product_of_halves(arranged, values + i * row_bytes, weights_.length,
                                                weights_.block, scales_.data() + i * blocks,
                                                zeros_.data() + (has_zeros ? i * blocks : 0));
    }
  }

  void unpack(int64_t row, float* result) {
    const std::uint8_t* quantized = go_to(row, 1);
    if (weights_.bits == 4) simd::split_bytes(quantized, halves_.data(), weights_.row_bytes());
    simd::dequantize_row(weights_.bits == 4 ? halves_.data() : quantized, weights_.values.type,
                         weights_.length, weights_.block, scales_.data(), zeros_.data(), result);
  }

 private:
  static constexpr int64_t kSpare = 8;  ///< For `inner_product_of_halves`.

  /// Reads these rows' scales and zero points, and returns their values.
  const std::uint8_t* go_to(int64_t row, int64_t rows) {
    read(weights_.scales, row, rows, scales_);
    if (weights_.zeros.buffer >= 0) read(weights_.zeros, row, rows, zeros_);
    return static_cast<const std::uint8_t*>(call_.buffers[weights_.values.buffer]) +
           row * weights_.row_bytes();
  }

  void read(const loop::PackedWeights::Part& part, int64_t row, int64_t rows,
            std::vector<float>& to) const {
    const int64_t count = weights_.row_blocks();
    to.resize(rows * count + kSpare);
    simd::convert_to_floats(
        runtime::offset_by(call_.buffers[part.buffer], storage_bytes(part.type, row * count)),
        part.type, to.data(), rows * count);
  }

  const loop::PackedWeights& weights_;
  const runtime::Call& call_;
  std::vector<std::uint8_t> halves_;
  std::vector<float> scales_, zeros_;
};

/// One row times `count` rows of weights from `first` on. Returns false, with nothing done, unless
/// `inner_product_of_halves` takes the operands.
inline bool multiply_row_by_halves(const loop::PackedWeights& weights, const runtime::Call& call,
                                   const LaunchSite& site, const float* left, int64_t first,
                                   int64_t count, float* result) {
  constexpr int64_t kRowsAtOnce = 32;
  if (weights.bits != 4 || weights.length % simd::kHalvesStep != 0 || weights.block < 8 ||
      !std::has_single_bit(static_cast<std::uint64_t>(weights.block)))
    return false;
  std::vector<float> arranged(weights.length / 8 * 9);
  if (!simd::arrange_for_halves(left, weights.length, arranged.data())) return false;
  run_parallel(site, count, weights.length / 64, [&](int64_t begin, int64_t end) {
    Unpacker unpacker(weights, call);
    for (int64_t row = begin; row < end; row += kRowsAtOnce)
      unpacker.multiply_halves(arranged.data(), first + row, std::min(kRowsAtOnce, end - row),
                               result + row);
  });
  return true;
}

}  // namespace taut::cpu

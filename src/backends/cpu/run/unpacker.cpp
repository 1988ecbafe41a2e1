#include "backends/cpu/run/unpacker.h"

#include <bit>

namespace taut::cpu {

Unpacker::Unpacker(const loop::PackedWeights& weights, const runtime::Call& call)
    : weights_(weights),
      call_(call),
      zeros_(weights.row_blocks() + kSpare, static_cast<float>(weights.default_zero_point)) {}

void Unpacker::unpack(int64_t row, float* result) {
  const std::uint8_t* quantized = go_to(row, 1);
  halves_.resize(2 * weights_.row_bytes());
  if (weights_.bits == 4) simd::split_bytes(quantized, halves_.data(), weights_.row_bytes());
  simd::dequantize_row(weights_.bits == 4 ? halves_.data() : quantized, weights_.values.type,
                       weights_.length, weights_.block, scales_.data(), zeros_.data(), result);
}

void Unpacker::multiply(const float* arranged, int64_t first, int64_t count, float* result) {
  const int64_t blocks = weights_.row_blocks();
  const int64_t row_bytes = weights_.row_bytes();
  const int64_t stride = zeros_stride();
  const std::uint8_t* values = go_to(first, count);
  for (int64_t i = 0; i < count; ++i) {
    result[i] = simd::inner_product_of_halves(arranged, values + i * row_bytes, weights_.length,
                                              weights_.block, scales_.data() + i * blocks,
                                              zeros_.data() + i * stride);
  }
}

void Unpacker::multiply(const simd::ShortRow& row, int64_t first, int64_t count, float* result) {
  const std::uint8_t* values = go_to(first, count);
  products_.resize(scales_.size());
  simd::multiply_shorts(row,
                        {.bytes = values,
                         .count = count,
                         .scales = scales_.data(),
                         .zeros = zeros_.data(),
                         .zeros_stride = zeros_stride(),
                         .scratch = products_.data()},
                        result);
}

const std::uint8_t* Unpacker::go_to(int64_t row, int64_t rows) {
  read(weights_.scales, row, rows, scales_);
  if (weights_.zeros.buffer >= 0) read(weights_.zeros, row, rows, zeros_);
  return static_cast<const std::uint8_t*>(call_.buffers[weights_.values.buffer]) +
         row * weights_.row_bytes();
}

void Unpacker::read(const loop::PackedWeights::Part& part, int64_t row, int64_t rows,
                    std::vector<float>& to) const {
  constexpr int64_t kLineBytes = 64;
  const int64_t count = rows * weights_.row_blocks();
  const int64_t bytes = storage_bytes(part.type, count);
  const char* own = static_cast<const char*>(call_.buffers[part.buffer]) + bytes / rows * row;
  to.resize(count + kSpare);
  simd::convert_to_floats(own, part.type, to.data(), count);
  // They are read in bursts, which the processor's own prefetcher does not foresee.
  for (int64_t line = 0; line < bytes; line += kLineBytes) __builtin_prefetch(own + bytes + line);
}

bool multiply_one_row(const loop::PackedWeights& weights, const runtime::Call& call,
                      const LaunchSite& site, const float* left, int64_t first, int64_t count,
                      float* result) {
  constexpr int64_t kRowsAtOnce = 16;
  if (weights.bits != 4 || weights.length % simd::kHalvesStep != 0 || weights.block < 8 ||
      !std::has_single_bit(static_cast<std::uint64_t>(weights.block)))
    return false;
  // A piece for each thread, since each starts two streams from memory.
  const auto for_all_rows = [&](const auto& row) {
    const int64_t pieces = site.threads;
    run_parallel(site, pieces, count / pieces * weights.length / 64,
                 [&](int64_t begin, int64_t end) {
                   Unpacker unpacker(weights, call);
                   const int64_t last = count * end / pieces;
                   for (int64_t i = count * begin / pieces; i < last; i += kRowsAtOnce)
                     unpacker.multiply(row, first + i, std::min(kRowsAtOnce, last - i), result + i);
                 });
    return true;
  };
  if (weights.may_round_rows && weights.block >= 32 && weights.block <= 1 << 15) {
    std::vector<std::int16_t> values(weights.length);
    std::vector<float> scales(weights.row_blocks() + Unpacker::kSpare);
    std::vector<float> sums(scales.size());
    const simd::ShortRow row{weights.length, weights.block, values.data(), scales.data(),
                             sums.data()};
    return simd::round_to_shorts(left, row) && for_all_rows(row);
  }
  std::vector<float> arranged(weights.length / 8 * 9);
  return simd::arrange_for_halves(left, weights.length, arranged.data()) &&
         for_all_rows(arranged.data());
}

}  // namespace taut::cpu

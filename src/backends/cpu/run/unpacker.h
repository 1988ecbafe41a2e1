// Reading weight-only quantized weights, a row at a time.
#pragma once

#include "backends/cpu/run/cpu.h"
#include "backends/cpu/run/simd.h"

namespace taut::cpu {

class Unpacker {
 public:
  /// The floats that a vector may touch past an end.
  static constexpr int64_t kSpare = 8;

  Unpacker(const loop::PackedWeights& weights, const runtime::Call& call);

  void unpack(int64_t row, float* result);
  // These give one element of the result for each row of weights from `first` on.
  void multiply(const float* arranged, int64_t first, int64_t count, float* result);
  void multiply(const simd::ShortRow& row, int64_t first, int64_t count, float* result);

 private:
  /// Reads these rows' scales and zero points, and returns their values.
  const std::uint8_t* go_to(int64_t row, int64_t rows);
  void read(const loop::PackedWeights::Part& part, int64_t row, int64_t rows,
            std::vector<float>& to) const;
  int64_t zeros_stride() const { return weights_.zeros.buffer >= 0 ? weights_.row_blocks() : 0; }

  const loop::PackedWeights& weights_;
  const runtime::Call& call_;
  std::vector<std::uint8_t> halves_;
  std::vector<float> scales_, zeros_, products_;
};

/// One row times `count` rows of 4-bit weights from `first` on. Returns false, with nothing done,
/// if no kernel for one row takes the operands.
bool multiply_one_row(const loop::PackedWeights& weights, const runtime::Call& call,
                      const LaunchSite& site, const float* left, int64_t first, int64_t count,
                      float* result);

}  // namespace taut::cpu

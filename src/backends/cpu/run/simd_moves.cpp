// Broadcasts and transposes.
#include <cstring>

#include "backends/cpu/run/simd.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/simd_moves.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace taut::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Words = hn::ScalableTag<float>;
using Quad = hn::CappedTag<float, 4>;

void repeat_words_here(const void* from, void* to, std::int64_t rows, std::int64_t width) {
  constexpr std::int64_t kLanes = hn::MaxLanes(Words());
  for (std::int64_t row = 0; row < rows; ++row) {
    std::uint32_t word = 0;
    std::memcpy(&word, static_cast<const float*>(from) + row, sizeof word);
    float* const first = static_cast<float*>(to) + row * width;
    if (width < kLanes) {
      for (std::int64_t i = 0; i < width; ++i) std::memcpy(first + i, &word, sizeof word);
      continue;
    }
    const auto words = hn::BitCast(Words(), hn::Set(hn::RebindToUnsigned<Words>(), word));
    for (std::int64_t i = 0; i + kLanes < width; i += kLanes) hn::StoreU(words, Words(), first + i);
    hn::StoreU(words, Words(), first + width - kLanes);
  }
}

HWY_INLINE void transpose_one_by_one(const float* from, std::int64_t from_stride, float* to,
                                     std::int64_t to_stride, std::int64_t rows,
                                     std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t i = 0; i < columns; ++i)
      std::memcpy(to + i * to_stride + row, from + row * from_stride + i, sizeof(float));
  }
}

HWY_INLINE void transpose_quads(const float* from, std::int64_t from_stride, float* to,
                                std::int64_t to_stride) {
#if HWY_TARGET == HWY_SCALAR
  transpose_one_by_one(from, from_stride, to, to_stride, 4, 4);
#else
  const Quad quad;
  const auto a = hn::LoadU(quad, from);
  const auto b = hn::LoadU(quad, from + from_stride);
  const auto c = hn::LoadU(quad, from + 2 * from_stride);
  const auto d = hn::LoadU(quad, from + 3 * from_stride);
  const auto low_ac = hn::InterleaveLower(quad, a, c);
  const auto low_bd = hn::InterleaveLower(quad, b, d);
  const auto high_ac = hn::InterleaveUpper(quad, a, c);
  const auto high_bd = hn::InterleaveUpper(quad, b, d);
  hn::StoreU(hn::InterleaveLower(quad, low_ac, low_bd), quad, to);
  hn::StoreU(hn::InterleaveUpper(quad, low_ac, low_bd), quad, to + to_stride);
  hn::StoreU(hn::InterleaveLower(quad, high_ac, high_bd), quad, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(quad, high_ac, high_bd), quad, to + 3 * to_stride);
#endif
}

void transpose_words_here(const void* source, std::int64_t from_stride, void* target,
                          std::int64_t to_stride, std::int64_t rows, std::int64_t columns) {
  const auto* from = static_cast<const float*>(source);
  auto* to = static_cast<float*>(target);
  const std::int64_t whole_rows = rows / 4 * 4;
  const std::int64_t whole_columns = columns / 4 * 4;
  for (std::int64_t row = 0; row < whole_rows; row += 4) {
    for (std::int64_t i = 0; i < whole_columns; i += 4)
      transpose_quads(from + row * from_stride + i, from_stride, to + i * to_stride + row,
                      to_stride);
  }
  if (whole_columns < columns) {
    transpose_one_by_one(from + whole_columns, from_stride, to + whole_columns * to_stride,
                         to_stride, whole_rows, columns - whole_columns);
  }
  if (whole_rows < rows) {
    transpose_one_by_one(from + whole_rows * from_stride, from_stride, to + whole_rows, to_stride,
                         rows - whole_rows, columns);
  }
}

}  // namespace taut::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taut::cpu::simd {

HWY_EXPORT(repeat_words_here);
HWY_EXPORT(transpose_words_here);

void repeat_words(const void* from, void* to, std::int64_t rows, std::int64_t width) {
  HWY_DYNAMIC_DISPATCH(repeat_words_here)(from, to, rows, width);
}
void transpose_words(const void* from, std::int64_t from_stride, void* to, std::int64_t to_stride,
                     std::int64_t rows, std::int64_t columns) {
  HWY_DYNAMIC_DISPATCH(transpose_words_here)(from, from_stride, to, to_stride, rows, columns);
}

}  // namespace taut::cpu::simd
#endif

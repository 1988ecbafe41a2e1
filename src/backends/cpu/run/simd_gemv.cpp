// Products of a matrix and a vector, which read the matrix where it lies.
#include "backends/cpu/run/simd.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/simd_gemv.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace taut::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;

constexpr std::int64_t kLanes = hn::MaxLanes(Floats());

void matrix_times_vector_here(const float* matrix, std::int64_t stride, std::int64_t rows,
                              std::int64_t columns, const float* vector, float* result) {
  for (std::int64_t row = 0; row < rows; ++row, matrix += stride) {
    auto even = hn::Zero(Floats());
    auto odd = even;
    std::int64_t i = 0;
    for (; i + 2 * kLanes <= columns; i += 2 * kLanes) {
      even = hn::MulAdd(hn::LoadU(Floats(), matrix + i), hn::LoadU(Floats(), vector + i), even);
      odd = hn::MulAdd(hn::LoadU(Floats(), matrix + i + kLanes),
                       hn::LoadU(Floats(), vector + i + kLanes), odd);
    }
    float total = hn::GetLane(hn::SumOfLanes(Floats(), hn::Add(even, odd)));
    for (; i < columns; ++i) total += matrix[i] * vector[i];
    result[row] = total;
  }
}

/// Does kVectors vectors of columns at a time from `first` on, and returns where it has stopped.
template <int kVectors>
std::int64_t sum_columns(const float* vector, const float* matrix, std::int64_t stride,
                         std::int64_t rows, std::int64_t first, std::int64_t end, float* result) {
  for (; first + kVectors * kLanes <= end; first += kVectors * kLanes) {
    hn::Vec<Floats> sums[kVectors];
#pragma GCC unroll 8
    for (auto& sum : sums) sum = hn::Zero(Floats());
    for (std::int64_t row = 0; row < rows; ++row) {
      const auto factor = hn::Set(Floats(), vector[row]);
#pragma GCC unroll 8
      for (int i = 0; i < kVectors; ++i)
        sums[i] = hn::MulAdd(
            factor, hn::LoadU(Floats(), matrix + row * stride + first + i * kLanes), sums[i]);
    }
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i) hn::StoreU(sums[i], Floats(), result + first + i * kLanes);
  }
  return first;
}

void vector_times_matrix_here(const float* vector, const float* matrix, std::int64_t stride,
                              std::int64_t rows, std::int64_t columns, float* result) {
  std::int64_t column = sum_columns<4>(vector, matrix, stride, rows, 0, columns, result);
  column = sum_columns<1>(vector, matrix, stride, rows, column, columns, result);
  for (; column < columns; ++column) {
    float total = 0;
    for (std::int64_t row = 0; row < rows; ++row)
      total += vector[row] * matrix[row * stride + column];
    result[column] = total;
  }
}

}  // namespace taut::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taut::cpu::simd {

HWY_EXPORT(matrix_times_vector_here);
HWY_EXPORT(vector_times_matrix_here);

void matrix_times_vector(const float* matrix, std::int64_t stride, std::int64_t rows,
                         std::int64_t columns, const float* vector, float* result) {
  HWY_DYNAMIC_DISPATCH(matrix_times_vector_here)(matrix, stride, rows, columns, vector, result);
}
void vector_times_matrix(const float* vector, const float* matrix, std::int64_t stride,
                         std::int64_t rows, std::int64_t columns, float* result) {
  HWY_DYNAMIC_DISPATCH(vector_times_matrix_here)(vector, matrix, stride, rows, columns, result);
}

}  // namespace taut::cpu::simd
#endif

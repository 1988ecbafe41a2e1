// What Taut's own code does with host tensors, beyond the public class.
#pragma once

#include <taut/tensor.h>

#include <functional>
#include <span>

#include "base/element.h"
#include "base/lists.h"

namespace taut {

/// Throws if a size is negative or the product overflows.
int64_t element_count(const Shape& shape);
Shape row_major_strides(const Shape& shape);

/// Aligned for any SIMD load, and not cleared.
std::shared_ptr<void> allocate_host(int64_t bytes);
Tensor uninitialized_tensor(DataType type, Shape shape);
Tensor scalar_tensor(DataType type, double value);

/// Weights that point into a model file may be unaligned: read them through these.
double real_at(const Tensor& tensor, int64_t index);
int64_t integer_at(const Tensor& tensor, int64_t index);
std::vector<double> to_reals(const Tensor& tensor);
std::vector<int64_t> to_integers(const Tensor& tensor);

/// Whether no element is infinite or NaN.
bool is_finite(const Tensor& tensor);
/// Whether a cast of `source` has made a finite element infinite.
bool has_overflowed(const Tensor& source, const Tensor& converted);

/// Whether the types, shapes and bytes are the same.
bool identical(const Tensor& a, const Tensor& b);

/// Copies a box of elements between two strided arrays. Strides count elements.
void copy_strided(const void* from, const Shape& from_strides, void* to, const Shape& to_strides,
                  const Shape& shape, int element_size);

/// A dense copy of host memory.
Tensor gather_strided(const void* data, DataType type, const Shape& shape, const Shape& strides);
Tensor transposed(const Tensor& tensor, const Axes& order);

/// Visits a matrix as float32: blocks of its columns side by side, and the rows of each in order.
void for_each_row(
    const Tensor& matrix,
    const std::function<void(int64_t row, int64_t first_column, std::span<float>)>& visit);

/// Steps `index` to the next position of `shape` in row-major order. False after the last one.
bool advance(Shape& index, const Shape& shape);
/// The position that is `flat` steps from the start.
Shape position_at(int64_t flat, const Shape& shape);

}  // namespace taut

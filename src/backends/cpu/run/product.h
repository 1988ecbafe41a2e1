// The blocked matrix product under matmuls, convolutions and attention.
#pragma once

#include "backends/cpu/run/cpu.h"
#include "backends/cpu/run/simd.h"

namespace taut::cpu {

/// The floats that a packed right operand of that size takes.
int64_t packed_count(int64_t depth, int64_t columns);

/// Lays out a matrix as panels of `simd::panel_width()` columns, the last one filled with zeros.
void pack_panels(const float* matrix, int64_t depth, int64_t columns, int64_t depth_stride,
                 int64_t column_stride, float* packed);

/// The type in which weights of that type stay, once they are packed.
inline DataType panel_type(DataType type) { return is_half(type) ? type : DataType::float32; }

/// `count` packed floats, as that type.
runtime::Memory narrowed_panels(runtime::Memory floats, int64_t count, DataType type);

/// `count` elements as floats: the memory itself, or a converted copy in `storage`.
const float* as_floats(const void* data, DataType type, int64_t count, std::vector<float>& storage);

/// The elements from the first to the last of a strided array.
int64_t span_of(const Shape& shape, const Shape& strides);

/// Floats that belong to the calling thread until its next call, aligned for panels.
float* thread_scratch(int64_t count);

/// An epilogue with its buffers' addresses.
struct BoundEpilogue {
  float* result = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  ir::Function activation = ir::Function::copy;

  /// The result starts `offset` into its buffer, at `column`.
  static BoundEpilogue of(const loop::SimpleEpilogue& epilogue, const runtime::Call& call,
                          int64_t offset = 0, int64_t column = 0);
  /// Null where there is no activation.
  simd::Map map() const { return simd::find_map(activation); }
};

/// result = activation(left * right + bias + residual). Each row of `left` is `taps` runs of
/// `depth`.
struct Product {
  int64_t rows = 0, columns = 0, taps = 1, depth = 0;
  /// Gives the address of each run of a row, `simd::kTileRows` pointers apart.
  std::function<void(int64_t row, const float** runs)> locate;
  const void* packed = nullptr;
  BoundEpilogue epilogue = {};
  int64_t stride = 0;            ///< Of the rows of the result and the residual.
  const float* ahead = nullptr;  ///< Weights that are needed next, unless they follow these.
  DataType packed_type = DataType::float32;  ///< Or a 16-bit float, which is widened in the cache.
};

/// On the calling thread.
void multiply(const Product& product);
void multiply_rows(const Product& product, int64_t first, int64_t count);

/// `count` products of one size, which `describe` gives by number, shared among the threads.
void multiply_all(const LaunchSite& site, int64_t count,
                  const std::function<Product(int64_t)>& describe);

}  // namespace taut::cpu

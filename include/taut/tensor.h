#pragma once

#include <taut/device.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace taut {

enum class DataType : std::uint8_t {
  boolean,  ///< One byte, 0 or 1.
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  // The narrow types of quantized models, as ONNX defines them. Those of less than a byte are
  // packed, with the first element in the lowest bits.
  float8e4m3fn,
  float8e4m3fnuz,
  float8e5m2,
  float8e5m2fnuz,
  float8e8m0,
  float4e2m1,
  int4,
  uint4,
  int2,
  uint2,
};

/// The enumerator's name, except that `boolean` is "bool".
std::string to_string(DataType type);

/// How many bytes `count` elements take.
std::int64_t storage_bytes(DataType type, std::int64_t count);

template <class T>
constexpr DataType data_type_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "T is not an element type");
  if (std::is_same_v<T, bool>) return DataType::boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DataType::float32 : DataType::float64;
  constexpr bool is_signed = std::is_signed_v<T>;
  if (sizeof(T) == 1) return is_signed ? DataType::int8 : DataType::uint8;
  if (sizeof(T) == 2) return is_signed ? DataType::int16 : DataType::uint16;
  if (sizeof(T) == 4) return is_signed ? DataType::int32 : DataType::uint32;
  return is_signed ? DataType::int64 : DataType::uint64;
}

using Shape = std::vector<std::int64_t>;

/// Memory that someone else owns, on the host or on a device.
struct TensorView {
  void* data = nullptr;
  DataType type = DataType::float32;
  Shape shape = {};
  Device device = Device::cpu();
  Shape strides = {};  ///< In elements. Empty means dense and row-major.
};

/// What a network or a plan says about one of its inputs or outputs.
struct TensorInfo {
  std::string name;
  DataType type = DataType::float32;
  Shape shape = {};  ///< -1 where the size is known only at run time.
  /// Each size as text: a number, a name such as "batch", or a formula of names.
  std::vector<std::string> sizes = {};
};

/// A dense, row-major tensor in host memory. Copies of a `Tensor` share their elements.
class Tensor {
 public:
  /// An empty float32 vector.
  Tensor() = default;
  /// Filled with zeros.
  Tensor(DataType type, Shape shape);
  template <class T>
  Tensor(Shape shape, const std::vector<T>& values) : Tensor(data_type_of<T>(), std::move(shape)) {
    expect_count(values.size());
    T* element = static_cast<T*>(data());
    for (const T value : values) *element++ = value;
  }

  /// So that `{}` is a scalar's shape, and not a `DataType`, when the values are `int64_t`.
  template <class T>
  Tensor(std::initializer_list<std::int64_t> shape, const std::vector<T>& values)
      : Tensor(Shape(shape), values) {}

  /// Uses `data` in place, and keeps `owner` alive for as long as it does.
  static Tensor wrap(DataType type, Shape shape, void* data, std::shared_ptr<const void> owner);

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  std::int64_t count() const { return count_; }
  std::int64_t bytes() const { return storage_bytes(type_, count_); }
  void* data() { return data_.get(); }
  const void* data() const { return data_.get(); }

  /// Both throw unless `T` is the element type.
  template <class T>
  std::span<T> values() {
    expect_type(data_type_of<T>());
    return {static_cast<T*>(data()), static_cast<std::size_t>(count_)};
  }
  template <class T>
  std::span<const T> values() const {
    expect_type(data_type_of<T>());
    return {static_cast<const T*>(data()), static_cast<std::size_t>(count_)};
  }

  /// The same elements, shared, in another shape.
  Tensor reshaped(Shape shape) const;
  /// Converted to the nearest values of `type`; floats become integers by truncation. The result
  /// shares the elements if they already have that type.
  Tensor cast(DataType type) const;

  operator TensorView() const { return {data_.get(), type_, shape_}; }

 private:
  void expect_type(DataType type) const;
  void expect_count(std::size_t count) const;

  DataType type_ = DataType::float32;
  Shape shape_ = {0};
  std::int64_t count_ = 0;
  std::shared_ptr<void> data_;
};

/// A sequence is passed as two tensors: its elements end to end, under the sequence's name, and
/// their shapes as the rows of an int64 matrix, under that name with ".shapes" after it.
struct PackedSequence {
  Tensor elements, shapes;
};

/// The tensors must all have this type and this rank.
PackedSequence pack_sequence(const std::vector<Tensor>& tensors, DataType type, int rank);
std::vector<Tensor> unpack_sequence(const PackedSequence& packed);

}  // namespace taut

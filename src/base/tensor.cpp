#include "base/tensor.h"

#include <sys/mman.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/narrow.h"
#include "base/parallel.h"

namespace taut {

int64_t element_count(const Shape& shape) {
  int64_t count = 1;  // without sizes of 0, or the strides could still overflow
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count)) {
      fail(ErrorCode::invalid_argument, "shape {} {}", shape_text(shape),
           size < 0 ? "has a negative size" : "has too many elements to address");
    }
  }
  return contains(shape, 0) ? 0 : count;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (int axis = length(shape) - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

std::shared_ptr<void> allocate_host(int64_t bytes) {
  constexpr int64_t kCacheLine = 64;
  constexpr int64_t kHugePage = 2 << 20;  // fewer page faults and TLB misses on large tensors
  const bool large = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, large ? kHugePage : kCacheLine, std::max(bytes, kCacheLine)) != 0) {
    fail(ErrorCode::out_of_memory, "cannot allocate {} of host memory", bytes_text(bytes));
  }
  if (large) madvise(memory, bytes, MADV_HUGEPAGE);
  return {memory, std::free};
}

Tensor uninitialized_tensor(DataType type, Shape shape) {
  const auto memory = allocate_host(storage_bytes(type, element_count(shape)));
  return Tensor::wrap(type, std::move(shape), memory.get(), memory);
}

Tensor::Tensor(DataType type, Shape shape) : Tensor(uninitialized_tensor(type, std::move(shape))) {
  std::memset(data(), 0, bytes());
}

Tensor Tensor::wrap(DataType type, Shape shape, void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.type_ = type;
  tensor.count_ = element_count(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = std::shared_ptr<void>(std::move(owner), data);
  return tensor;
}

Tensor Tensor::reshaped(Shape shape) const {
  Tensor result = wrap(type_, std::move(shape), data_.get(), data_);
  result.expect_count(count_);
  return result;
}

Tensor Tensor::cast(DataType type) const {
  if (type == type_) return *this;
  if (is_only_stored(type) || is_only_stored(type_)) return cast_narrow(*this, type);
  Tensor result = uninitialized_tensor(type, shape_);
  parallel_for(count_, 1 << 19, [&](int64_t begin, int64_t end) {
    convert(static_cast<const char*>(data()) + storage_bytes(type_, begin), type_,
            static_cast<char*>(result.data()) + storage_bytes(type, begin), type, end - begin);
  });
  return result;
}

void Tensor::expect_type(DataType type) const {
  if (type != type_) fail(ErrorCode::invalid_argument, "the tensor holds {}, not {}", type_, type);
}

void Tensor::expect_count(std::size_t count) const {
  if (static_cast<int64_t>(count) != count_) {
    fail(ErrorCode::invalid_argument, "shape {} holds {} elements, but {} were given",
         shape_text(shape_), count_, count);
  }
}

namespace {

template <class T>
void read_elements(const Tensor& tensor, int64_t first, int64_t count, T* to) {
  const char* from = static_cast<const char*>(tensor.data()) + storage_bytes(tensor.type(), first);
  convert(from, tensor.type(), to, data_type_of<T>(), count);
}

}  // namespace

Tensor scalar_tensor(DataType type, double value) {
  return Tensor({}, std::vector{value}).cast(type);
}

double real_at(const Tensor& tensor, int64_t index) {
  double value = 0;
  read_elements(tensor, index, 1, &value);
  return value;
}

int64_t integer_at(const Tensor& tensor, int64_t index) {
  int64_t value = 0;
  read_elements(tensor, index, 1, &value);
  return value;
}

std::vector<double> to_reals(const Tensor& tensor) {
  std::vector<double> values(tensor.count());
  read_elements(tensor, 0, tensor.count(), values.data());
  return values;
}

std::vector<int64_t> to_integers(const Tensor& tensor) {
  std::vector<int64_t> values(tensor.count());
  read_elements(tensor, 0, tensor.count(), values.data());
  return values;
}

bool is_finite(const Tensor& tensor) {
  std::array<double, 1024> values;
  for (int64_t first = 0; first < tensor.count(); first += length(values)) {
    const int64_t count = std::min<int64_t>(length(values), tensor.count() - first);
    read_elements(tensor, first, count, values.data());
    if (!std::all_of(values.begin(), values.begin() + count,
                     [](double x) { return std::isfinite(x); }))
      return false;
  }
  return true;
}

bool has_overflowed(const Tensor& source, const Tensor& converted) {
  const auto is_infinite = [](double x) { return std::isinf(x); };
  return !is_finite(converted) &&
         !std::ranges::equal(to_reals(source), to_reals(converted), {}, is_infinite, is_infinite);
}

bool identical(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && a.shape() == b.shape() &&
         (a.count() == 0 || a.data() == b.data() ||
          std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

void for_each_row(const Tensor& matrix,
                  const std::function<void(int64_t row, int64_t first, std::span<float>)>& visit) {
  const int64_t width = matrix.shape()[1];
  parallel_for(width, 128, [&](int64_t begin, int64_t end) {
    std::vector<float> part(end - begin);
    for (int64_t row = 0; row < matrix.shape()[0]; ++row) {
      convert(static_cast<const char*>(matrix.data()) +
                  storage_bytes(matrix.type(), row * width + begin),
              matrix.type(), part.data(), DataType::float32, end - begin);
      visit(row, begin, part);
    }
  });
}

bool advance(Shape& index, const Shape& shape) {
  for (int axis = length(shape) - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

Shape position_at(int64_t flat, const Shape& shape) {
  Shape index(shape.size());
  for (int axis = length(shape) - 1; axis >= 0 && flat > 0; --axis) {
    index[axis] = flat % shape[axis];
    flat /= shape[axis];
  }
  return index;
}

}  // namespace taut

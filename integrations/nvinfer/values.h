// Shapes, names and bytes, between TensorRT's forms and Taut's.
#pragma once

#include <NvInferRuntime.h>
#include <taut/tensor.h>

#include "base/error.h"
#include "base/lists.h"

namespace taut::nvinfer {

constexpr nvinfer1::Dims kNoDims{-1, {}};

inline Shape to_shape(const nvinfer1::Dims& dims) {
  if (dims.nbDims < 0 || dims.nbDims > nvinfer1::Dims::MAX_DIMS)
    fail(ErrorCode::invalid_argument, "a shape cannot have {} dimensions", dims.nbDims);
  return {dims.d, dims.d + dims.nbDims};
}

inline nvinfer1::Dims dims_of(const Shape& shape) {
  if (length(shape) > nvinfer1::Dims::MAX_DIMS)
    fail(ErrorCode::unsupported, "Dims has no room for shape {}", shape_text(shape));
  nvinfer1::Dims dims{length(shape), {}};
  std::ranges::copy(shape, dims.d);
  return dims;
}

inline std::string_view text_of(const char* text) { return text != nullptr ? text : ""; }

inline std::string_view bytes_of(const void* bytes, std::size_t size) {
  return bytes != nullptr ? std::string_view(static_cast<const char*>(bytes), size) : "";
}

/// Null if the index is out of range.
template <class T>
T* item_at(const std::vector<T*>& items, int index) {
  return index >= 0 && index < length(items) ? items[index] : nullptr;
}

template <class Bytes>
class HostMemory final : public nvinfer1::IHostMemory {
 public:
  explicit HostMemory(Bytes bytes) : bytes_(std::move(bytes)) {}

  void* data() const noexcept override { return bytes_.data(); }
  std::size_t size() const noexcept override { return bytes_.size(); }

 private:
  mutable Bytes bytes_;
};

}  // namespace taut::nvinfer

#include "tensorrt/types.h"

#include "base/element.h"
#include "base/error.h"
#include "base/lists.h"

namespace taut::tensorrt {
namespace {

/// By `nvinfer1::DataType`.
constexpr DataType kTypes[] = {DataType::float32,      DataType::float16,    DataType::int8,
                               DataType::int32,        DataType::boolean,    DataType::uint8,
                               DataType::float8e4m3fn, DataType::bfloat16,   DataType::int64,
                               DataType::int4,         DataType::float4e2m1, DataType::float8e8m0};

}  // namespace

DataType from_tensorrt(nvinfer1::DataType type) {
  const auto number = static_cast<std::size_t>(type);
  if (number >= std::size(kTypes))
    fail(ErrorCode::invalid_argument, "{} is not a DataType", static_cast<int>(type));
  return kTypes[number];
}

nvinfer1::DataType to_tensorrt(DataType type) {
  if (const auto* found = std::ranges::find(kTypes, type); found != std::end(kTypes))
    return static_cast<nvinfer1::DataType>(found - kTypes);
  if (is_float(type)) return nvinfer1::DataType::kFLOAT;
  return storage_bytes(type, 1) < 4 ? nvinfer1::DataType::kINT32 : nvinfer1::DataType::kINT64;
}

DataType port_type(const std::string& name, DataType declared, nvinfer1::DataType wanted) {
  using enum nvinfer1::DataType;
  const DataType type = from_tensorrt(wanted);
  if (type != declared && is_float(declared) &&
      contains(std::vector{kINT8, kINT4, kFP8, kFP4}, wanted)) {
    fail(ErrorCode::unsupported,
         "tensor {} is {}, and making it {} needs a dynamic range, which Taut does not take; put "
         "a QuantizeLinear or a DequantizeLinear in the model",
         quote(name), declared, type);
  }
  return type;
}

}  // namespace taut::tensorrt

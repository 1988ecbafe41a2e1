// Where Taut and ONNX Runtime meet: their errors and their tensors.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <taut/taut.h>

#include <algorithm>

namespace taut::ort {

constexpr const char* kProviderName = "TautExecutionProvider";

/// The first with plugin providers. Whatever came later is used only after a look at `api_version`.
constexpr std::uint32_t kOldestApi = 23;
inline std::uint32_t api_version = kOldestApi;
/// That of the ONNX Runtime that has loaded the provider, even if the headers are older.
inline std::uint32_t newest_api = kOldestApi;
/// The first that lets a provider say which device a session's tensors are on.
constexpr std::uint32_t kDeviceMemoryApi = 27;

constexpr std::uint32_t kNvidiaVendor = 0x10DE;

template <class Body>
OrtStatus* guarded(const Body& body) noexcept {
  const auto status = Ort::GetApi().CreateStatus;
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    const bool is_callers = error.code() == ErrorCode::invalid_argument;
    return status(is_callers ? ORT_INVALID_ARGUMENT : ORT_EP_FAIL, error.what());
  } catch (const Ort::Exception& error) {
    return status(error.GetOrtErrorCode(), error.what());
  } catch (const std::exception& error) {
    return status(ORT_EP_FAIL, error.what());
  }
}

/// Nothing for strings and complex numbers.
inline std::optional<DataType> data_type(ONNXTensorElementDataType type) {
  using enum DataType;
  static const std::map<int, DataType> by_number{
      {1, float32},     {2, uint8},           {3, int8},
      {4, uint16},      {5, int16},           {6, int32},
      {7, int64},       {9, boolean},         {10, float16},
      {11, float64},    {12, uint32},         {13, uint64},
      {16, bfloat16},   {17, float8e4m3fn},   {18, float8e4m3fnuz},
      {19, float8e5m2}, {20, float8e5m2fnuz}, {21, uint4},
      {22, int4},       {23, float4e2m1}};
  const auto found = by_number.find(type);
  return found == by_number.end() ? std::nullopt : std::optional(found->second);
}

inline std::vector<std::string> names_of(const std::vector<TensorInfo>& tensors) {
  std::vector<std::string> names(tensors.size());
  std::ranges::transform(tensors, names.begin(), &TensorInfo::name);
  return names;
}

inline std::vector<std::string> names_of(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names(values.size());
  std::ranges::transform(values, names.begin(), [](const Ort::ConstValueInfo& value) {
    return value == nullptr ? "" : value.GetName();
  });
  return names;
}

/// Nothing for the memory of other vendors' devices.
inline std::optional<Device> device_of(const OrtMemoryDevice* memory) {
  const OrtEpApi& api = *Ort::GetApi().GetEpApi();
  const OrtMemoryInfoDeviceType type = api.MemoryDevice_GetDeviceType(memory);
  if (type == OrtMemoryInfoDeviceType_CPU ||
      api.MemoryDevice_GetMemoryType(memory) == OrtDeviceMemoryType_HOST_ACCESSIBLE)
    return Device::cpu();
  if (type != OrtMemoryInfoDeviceType_GPU || api.MemoryDevice_GetVendorId(memory) != kNvidiaVendor)
    return std::nullopt;
  return Device::cuda(static_cast<int>(api.MemoryDevice_GetDeviceId(memory)));
}

inline Device device_of(const OrtValue* value) {
  return device_of(Ort::GetEpApi().Value_GetMemoryDevice(value)).value();
}

inline std::optional<TensorView> view_of(Ort::ConstValue value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const std::optional<DataType> type = data_type(info.GetElementType());
  if (!type) return std::nullopt;
  return TensorView{const_cast<void*>(value.GetTensorRawData()), *type, info.GetShape(),
                    device_of(value)};
}

}  // namespace taut::ort

// The part of Triton's C interface that the back end calls, declared here so that building Taut
// needs nothing of Triton's. The server that loads the library defines these functions.
#pragma once

#include <cstddef>
#include <cstdint>

namespace taut::triton {

struct ServerError;
struct Message;
struct BackendHandle;
struct ModelHandle;
struct InstanceHandle;
struct RequestHandle;
struct InputHandle;
struct ResponseHandle;
struct OutputHandle;

/// Null for success. Whoever receives an error must delete it.
using Status = ServerError*;

enum class StatusCode : int {
  internal = 1,
  invalid_argument = 3,
  unavailable,
  unsupported,
  cancelled = 7
};
enum class LogLevel : int { info = 0, warning = 1, verbose = 3 };
enum class MemoryKind : int { host, pinned, gpu };
enum class InstanceKind : int { automatic, cpu, gpu, model };
enum class ArtifactKind : int { folder };
enum class WireType : int {};

constexpr std::uint32_t kApiMajor = 1;
constexpr std::uint32_t kConfigVersion = 1;
constexpr std::uint32_t kFinalResponse = 1;
constexpr std::uint32_t kReleaseAll = 1;

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
Status TRITONSERVER_ErrorNew(StatusCode, const char* text);
const char* TRITONSERVER_ErrorMessage(Status);
void TRITONSERVER_ErrorDelete(Status);
bool TRITONSERVER_LogIsEnabled(LogLevel);
Status TRITONSERVER_LogMessage(LogLevel, const char* file, int line, const char* text);
WireType TRITONSERVER_StringToDataType(const char* name);
Status TRITONSERVER_MessageNewFromSerializedJson(Message**, const char* text, std::size_t bytes);
Status TRITONSERVER_MessageSerializeToJson(Message*, const char** text, std::size_t* bytes);
Status TRITONSERVER_MessageDelete(Message*);

Status TRITONBACKEND_ApiVersion(std::uint32_t* major, std::uint32_t* minor);
Status TRITONBACKEND_BackendConfig(BackendHandle*, Message** borrowed);

Status TRITONBACKEND_ModelBackend(ModelHandle*, BackendHandle**);
Status TRITONBACKEND_ModelVersion(ModelHandle*, std::uint64_t*);
Status TRITONBACKEND_ModelRepository(ModelHandle*, ArtifactKind*, const char** folder);
Status TRITONBACKEND_ModelConfig(ModelHandle*, std::uint32_t version, Message** owned);
Status TRITONBACKEND_ModelAutoCompleteConfig(ModelHandle*, bool*);
Status TRITONBACKEND_ModelSetConfig(ModelHandle*, std::uint32_t version, Message*);
Status TRITONBACKEND_ModelState(ModelHandle*, void**);
Status TRITONBACKEND_ModelSetState(ModelHandle*, void*);

Status TRITONBACKEND_ModelInstanceModel(InstanceHandle*, ModelHandle**);
Status TRITONBACKEND_ModelInstanceKind(InstanceHandle*, InstanceKind*);
Status TRITONBACKEND_ModelInstanceDeviceId(InstanceHandle*, std::int32_t*);
Status TRITONBACKEND_ModelInstanceProfileCount(InstanceHandle*, std::uint32_t*);
Status TRITONBACKEND_ModelInstanceProfileName(InstanceHandle*, std::uint32_t index, const char**);
Status TRITONBACKEND_ModelInstanceState(InstanceHandle*, void**);
Status TRITONBACKEND_ModelInstanceSetState(InstanceHandle*, void*);
Status TRITONBACKEND_ModelInstanceReportStatistics(InstanceHandle*, RequestHandle*, bool succeeded,
                                                   std::uint64_t start, std::uint64_t run_start,
                                                   std::uint64_t run_end, std::uint64_t end);
Status TRITONBACKEND_ModelInstanceReportBatchStatistics(InstanceHandle*, std::uint64_t rows,
                                                        std::uint64_t start,
                                                        std::uint64_t run_start,
                                                        std::uint64_t run_end, std::uint64_t end);

Status TRITONBACKEND_RequestInputCount(RequestHandle*, std::uint32_t*);
Status TRITONBACKEND_RequestInputByIndex(RequestHandle*, std::uint32_t index, InputHandle**);
Status TRITONBACKEND_RequestOutputCount(RequestHandle*, std::uint32_t*);
Status TRITONBACKEND_RequestOutputName(RequestHandle*, std::uint32_t index, const char**);
/// Null in a server that is too old to cancel requests.
[[gnu::weak]] Status TRITONBACKEND_RequestIsCancelled(RequestHandle*, bool*);
Status TRITONBACKEND_RequestRelease(RequestHandle*, std::uint32_t flags);
Status TRITONBACKEND_InputProperties(InputHandle*, const char** name, WireType*,
                                     const std::int64_t** shape, std::uint32_t* rank,
                                     std::uint64_t* bytes, std::uint32_t* buffers);
Status TRITONBACKEND_InputBuffer(InputHandle*, std::uint32_t index, const void** data,
                                 std::uint64_t* bytes, MemoryKind*, std::int64_t* device);

Status TRITONBACKEND_ResponseNew(ResponseHandle**, RequestHandle*);
Status TRITONBACKEND_ResponseOutput(ResponseHandle*, OutputHandle**, const char* name, WireType,
                                    const std::int64_t* shape, std::uint32_t rank);
Status TRITONBACKEND_OutputBuffer(OutputHandle*, void** data, std::uint64_t bytes, MemoryKind*,
                                  std::int64_t* device);
Status TRITONBACKEND_ResponseSend(ResponseHandle*, std::uint32_t flags, Status borrowed);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace taut::triton

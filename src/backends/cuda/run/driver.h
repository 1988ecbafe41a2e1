// The CUDA driver, which is opened at run time.
#pragma once

#include <cuda.h>

#include <memory>

#include "backends/cuda/run/libraries.h"
#include "runtime/gpus.h"

namespace taut::cuda {

const Library& driver();
/// $TAUT_EMULATE_CUDA if that is set, and otherwise `real`. Versions are such as 12040 for 12.4.
int emulated_cuda_version(int real);
/// The CUDA that the driver supports, or is to pass for.
int driver_version();
/// Such as "12.4".
std::string version_text(int version);
/// Whether a graph's edges have kinds, which it needs to hold a programmatic dependent launch.
inline bool has_graph_edge_data() { return driver_version() >= 12030; }
/// Throws unless the call succeeded.
void check(CUresult result, const char* call);

/// Makes a context current for a while, and leaves the caller's as it was.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool pushed_ = false;
};

/// For allocating and loading, which must not spoil a capture that this thread or another has open.
class SetupScope {
 public:
  explicit SetupScope(CUcontext context);
  SetupScope(const SetupScope&) = delete;
  SetupScope& operator=(const SetupScope&) = delete;
  ~SetupScope();

 private:
  ContextScope context_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Owns a driver object.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

inline CUdeviceptr device_address(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace taut::cuda

/// Calls the driver and returns its status. For destructors, and for calls that may fail. A forked
/// child stays out of the driver, whose locks may be held by threads that it lacks.
#define TAUT_CU_TRY(name, ...)             \
  (::taut::runtime::is_cuda_lost_to_fork() \
       ? CUDA_ERROR_NOT_INITIALIZED        \
       : TAUT_IMPORT(::taut::cuda::driver(), name)(__VA_ARGS__))
/// Calls the driver and throws if it fails.
#define TAUT_CU(name, ...) ::taut::cuda::check(TAUT_CU_TRY(name, __VA_ARGS__), #name)

#include "backends/cuda/run/driver.h"

#include <cstdlib>

#include "base/error.h"

namespace taut::cuda {

const Library& driver() {
  static const Library library("the NVIDIA driver", {"libcuda.so.1"});
  return library;
}

int emulated_cuda_version(int real) {
  const char* emulated = std::getenv("TAUT_EMULATE_CUDA");
  if (emulated == nullptr || *emulated == '\0') return real;
  for (int older = 1000 * kOldestCuda; older <= real; older += 10) {
    if (version_text(older) == emulated) return older;
  }
  fail(ErrorCode::invalid_argument, "TAUT_EMULATE_CUDA is {}, not a version from {}.0 to {}",
       quote(emulated), kOldestCuda, version_text(real));
}

int driver_version() {
  static const int version = [] {
    int real = 0;
    TAUT_IMPORT(driver(), cuDriverGetVersion)(&real);
    return emulated_cuda_version(real);
  }();
  return version;
}

std::string version_text(int version) {
  return format("{}.{}", version / 1000, version / 10 % 100);
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  if (runtime::is_cuda_lost_to_fork()) runtime::fail_for_forked_cuda();
  const char* text = nullptr;
  TAUT_CU_TRY(cuGetErrorString, result, &text);
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::out_of_memory : ErrorCode::device_fault,
       "{} failed: {} (CUDA error {})", call, text != nullptr ? text : "unknown error",
       static_cast<int>(result));
}

ContextScope::ContextScope(CUcontext context) {
  CUcontext current = nullptr;
  TAUT_CU_TRY(cuCtxGetCurrent, &current);
  // A failure shows in the next call, so that destructors can use a scope too.
  pushed_ = current != context && TAUT_CU_TRY(cuCtxPushCurrent, context) == CUDA_SUCCESS;
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) TAUT_CU_TRY(cuCtxPopCurrent, &popped);
}

SetupScope::SetupScope(CUcontext context) : context_(context) {
  TAUT_CU_TRY(cuThreadExchangeStreamCaptureMode, &mode_);
}

SetupScope::~SetupScope() { TAUT_CU_TRY(cuThreadExchangeStreamCaptureMode, &mode_); }

}  // namespace taut::cuda

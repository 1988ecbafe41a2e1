#include "tensorrt/device.h"

#include "base/error.h"
#include "base/library.h"

namespace taut::tensorrt {

Device current_device() {
  if (count_gpus() == 0) return Device::cpu();
  // Each of these returns 0 on success.
  const Library driver("NVIDIA's driver", {"libcuda.so.1"});
  void* current = nullptr;
  int index = 0;
  if (driver.function<int(void**)>("cuCtxGetCurrent")(&current) != 0 || current == nullptr ||
      driver.function<int(int*)>("cuCtxGetDevice")(&index) != 0)
    return Device::cuda(0);

  void* primary = nullptr;
  if (driver.function<int(void**, int)>("cuDevicePrimaryCtxRetain")(&primary, index) != 0)
    return Device::cuda(index);  // opening it gives the reason
  driver.function<int(int)>("cuDevicePrimaryCtxRelease_v2")(index);
  if (current != primary) {
    fail(ErrorCode::unsupported,
         "the program has made a CUDA context of its own, but Taut runs in the primary one; with "
         "PyCUDA, import pycuda.autoprimaryctx instead of pycuda.autoinit, or push the context of "
         "Device.retain_primary_context");
  }
  return Device::cuda(index);
}

}  // namespace taut::tensorrt

#include <taut/runtime.h>

#include "tools/commands.h"
#include "tools/console.h"

namespace taut::tools {
namespace {

void describe(Device device) {
  const DeviceInfo info = query_device(device);
  say("{:<8}{}: {}, {} processors, {}; fast at fp32{}{}{}{}", device, info.name, info.architecture,
      info.processors, bytes_text(info.memory_bytes), info.fast_fp16 ? " fp16" : "",
      info.fast_bf16 ? " bf16" : "", info.fast_int8 ? " int8" : "", info.fast_fp8 ? " fp8" : "");
}

}  // namespace

void devices() {
  describe(Device::cpu());
  for (int index = 0;; ++index) {
    try {
      describe(Device::cuda(index));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::device_unavailable) throw;
      if (index == 0) say("{}", error.what());
      return;
    }
  }
}

}  // namespace taut::tools

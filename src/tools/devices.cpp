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

/// At least one, so that the attempt says why there is none.
int count_worth_trying() {
  try {
    return std::max(count_gpus(), 1);
  } catch (const Error&) {
    return 1;
  }
}

}  // namespace

void devices() {
  describe(Device::cpu());
  for (int index = 0, count = count_worth_trying(); index < count; ++index) {
    try {
      describe(Device::cuda(index));
    } catch (const Error& error) {
      say("{}", error.what());
    }
  }
}

}  // namespace taut::tools

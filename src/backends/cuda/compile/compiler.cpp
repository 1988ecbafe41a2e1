#include "backends/cuda/compile/compiler.h"

#include "backends/cuda/run/driver.h"
#include "base/error.h"
#include "base/lists.h"

namespace taut::cuda {

Compiler::Compiler(const Architecture& architecture)
    : architecture_(architecture.compiler_target()) {
  constexpr int kOldest = 12080;
  if (nvrtc_version() < kOldest) {
    fail(ErrorCode::device_unavailable, "NVRTC is {}, but Taut needs {} or later",
         version_text(nvrtc_version()), version_text(kOldest));
  }
  const std::vector<int> known = nvrtc_capabilities();
  if (!contains(known, architecture.machine_capability())) {
    fail(ErrorCode::invalid_argument, "NVRTC {} cannot compile for {}, only for sm_{}",
         version_text(nvrtc_version()), architecture.name(), join(known, ", sm_"));
  }
}

std::string Compiler::cubin(const std::string& source) const {
  std::unique_lock lock(mutex_);
  std::shared_future<std::string>& known = cubins_[source];
  if (!known.valid())
    known = std::async(std::launch::deferred, [this, source] {
      return compile_to_cubin(source, kernel_headers(), architecture_);
    });
  const std::shared_future<std::string> result = known;
  lock.unlock();
  return result.get();
}

}  // namespace taut::cuda

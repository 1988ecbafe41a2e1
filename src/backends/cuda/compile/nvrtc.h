// NVRTC, which needs no GPU. Any thread may call these.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace taut::cuda {

struct KernelHeader {
  const char* name;
  const char* text;
};

/// Such as 12090 for 12.9.
int nvrtc_version();
/// Such as 80, 86 and 90.
std::vector<int> nvrtc_capabilities();
std::string compile_to_cubin(const std::string& source, std::span<const KernelHeader> headers,
                             const std::string& architecture);

}  // namespace taut::cuda

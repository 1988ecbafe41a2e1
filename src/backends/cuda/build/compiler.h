#pragma once

#include <future>
#include <map>
#include <mutex>
#include <span>
#include <string>

namespace taut::cuda {

struct KernelHeader {
  const char* name;
  const char* text;
};

/// The files of the kernels folder. The build generates its definition.
std::span<const KernelHeader> kernel_headers();

/// NVRTC, which needs no GPU. Threads may share it, and each distinct source is compiled once.
class Compiler {
 public:
  explicit Compiler(int capability);

  std::string cubin(const std::string& source) const;
  static std::string version();

 private:
  std::string compile(const std::string& source) const;

  std::string architecture_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::shared_future<std::string>> cubins_;
};

}  // namespace taut::cuda

#include "backends/cuda/build/compiler.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <array>
#include <filesystem>

#include "backends/cuda/run/libraries.h"
#include "base/error.h"
#include "base/lists.h"
#include "base/log.h"

#define TAUT_NVRTC_TRY(name, ...) TAUT_IMPORT(nvrtc_library(), name)(__VA_ARGS__)
#define TAUT_NVRTC(name, ...) check(TAUT_NVRTC_TRY(name, __VA_ARGS__), #name)

namespace taut::cuda {
namespace {

const Library& nvrtc_library() {
  static const Library library = [] {
    Library opened = open_nvidia_library("NVRTC", toolkit_library("nvrtc"));
    // NVRTC asks the loader for its built-ins by name, which fails where pip installed them.
    auto* const get_version = opened.function<decltype(nvrtcVersion)>("nvrtcVersion");
    int major = 0;
    int minor = 0;
    Dl_info where{};
    if (get_version(&major, &minor) == NVRTC_SUCCESS &&
        dladdr(reinterpret_cast<void*>(get_version), &where) != 0) {
      const auto builtins =
          std::filesystem::path(where.dli_fname)
              .replace_filename(format("libnvrtc-builtins.so.{}.{}", major, minor));
      dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
    }
    return opened;
  }();
  return library;
}

void check(nvrtcResult result, const char* call) {
  if (result != NVRTC_SUCCESS)
    fail(ErrorCode::device_fault, "{} failed: {}", call,
         TAUT_NVRTC_TRY(nvrtcGetErrorString, result));
}

std::string log_of(nvrtcProgram program) {
  std::size_t size = 0;
  TAUT_NVRTC(nvrtcGetProgramLogSize, program, &size);
  std::string text(size, '\0');
  TAUT_NVRTC(nvrtcGetProgramLog, program, text.data());
  text.pop_back();
  return text;
}

}  // namespace

// Hopper's own instructions need the architecture-specific target.
Compiler::Compiler(int capability)
    : architecture_(format("sm_{}{}", capability, capability == 90 ? "a" : "")) {
  int count = 0;
  TAUT_NVRTC(nvrtcGetNumSupportedArchs, &count);
  std::vector<int> known(count);
  TAUT_NVRTC(nvrtcGetSupportedArchs, known.data());
  if (!contains(known, capability)) {
    fail(ErrorCode::invalid_argument, "NVRTC {} cannot compile for sm_{}, only for sm_{}",
         version(), capability, join(known, ", sm_"));
  }
}

std::string Compiler::version() {
  int major = 0;
  int minor = 0;
  TAUT_NVRTC(nvrtcVersion, &major, &minor);
  return format("{}.{}", major, minor);
}

std::string Compiler::cubin(const std::string& source) const {
  std::unique_lock lock(mutex_);
  std::shared_future<std::string>& known = cubins_[source];
  if (!known.valid())
    known = std::async(std::launch::deferred, [this, source] { return compile(source); });
  const std::shared_future<std::string> result = known;
  lock.unlock();
  return result.get();
}

std::string Compiler::compile(const std::string& source) const {
  const auto texts =
      transformed(kernel_headers(), [](const KernelHeader& header) { return header.text; });
  const auto names =
      transformed(kernel_headers(), [](const KernelHeader& header) { return header.name; });
  nvrtcProgram program = nullptr;
  TAUT_NVRTC(nvrtcCreateProgram, &program, source.c_str(), "kernel.cu", length(texts), texts.data(),
             names.data());
  const std::unique_ptr<nvrtcProgram, nvrtcResult (*)(nvrtcProgram*)> owner(
      &program, TAUT_IMPORT(nvrtc_library(), nvrtcDestroyProgram));

  const std::string target = "--gpu-architecture=" + architecture_;
  // The timing cache keeps the cubins that matter, so NVRTC's own cache would only take time.
  const std::array options{target.c_str(), "--std=c++20", "--device-as-default-execution-space",
                           "--no-cache", "--disable-warnings"};
  if (TAUT_NVRTC_TRY(nvrtcCompileProgram, program, length(options), options.data()) !=
      NVRTC_SUCCESS) {
    fail(ErrorCode::internal, "internal error: a generated kernel does not compile for {}:\n{}\n{}",
         architecture_, log_of(program), source);
  }
  if (const std::string remarks = log_of(program); !remarks.empty())
    log(Severity::verbose, "NVRTC: {}", remarks);
  std::size_t size = 0;
  TAUT_NVRTC(nvrtcGetCUBINSize, program, &size);
  std::string result(size, '\0');
  TAUT_NVRTC(nvrtcGetCUBIN, program, result.data());
  return result;
}

}  // namespace taut::cuda

#include "backends/cuda/compile/nvrtc.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <mutex>
#include <optional>

#include "backends/cuda/compile/lasting_threads.h"
#include "backends/cuda/run/libraries.h"
#include "base/error.h"
#include "base/file.h"
#include "base/fork.h"
#include "base/lists.h"
#include "base/log.h"

#define TAUT_NVRTC_TRY(library, name, ...) (library).function<decltype(name)>(#name)(__VA_ARGS__)
#define TAUT_NVRTC(library, name, ...) check(TAUT_NVRTC_TRY(library, name, __VA_ARGS__), #name)

namespace taut::cuda {
namespace {

std::filesystem::path file_of(const Library& nvrtc) {
  Dl_info where{};
  return dladdr(nvrtc.function<void>("nvrtcVersion"), &where) != 0 ? where.dli_fname : "";
}

const Library& original() {
  static const Library library = [] {
    Library opened = open_toolkit_library("NVRTC", "nvrtc", false).library;
    // NVRTC asks the loader for its built-ins by name, which fails where pip installed them.
    int major = 0;
    int minor = 0;
    TAUT_NVRTC_TRY(opened, nvrtcVersion, &major, &minor);
    const std::string builtins = format("libnvrtc-builtins.so.{}.{}", major, minor);
    dlopen(file_of(opened).replace_filename(builtins).c_str(), RTLD_NOW | RTLD_LOCAL);
    return opened;
  }();
  return library;
}

void check(nvrtcResult result, const char* call) {
  if (result != NVRTC_SUCCESS)
    fail(ErrorCode::device_fault, "{} failed: {}", call,
         TAUT_NVRTC_TRY(original(), nvrtcGetErrorString, result));
}

/// The library again, with state of its own. The loader gives that only to another file.
Library open_copy() {
  const int file = memfd_create("nvrtc", MFD_CLOEXEC);
  try {
    const SharedBytes contents = read_file(file_of(original()));
    if (file >= 0 &&
        write(file, contents.view.data(), contents.view.size()) == std::ssize(contents.view))
      return {"a copy of NVRTC", {format("/proc/self/fd/{}", file)}};  // its name must stay taken
  } catch (const Error& error) {
    log(Severity::verbose, "{}", error.what());
  }
  close(file);
  return original();
}

std::string log_of(const Library& nvrtc, nvrtcProgram program) {
  std::size_t size = 0;
  TAUT_NVRTC(nvrtc, nvrtcGetProgramLogSize, program, &size);
  std::string text(size, '\0');
  TAUT_NVRTC(nvrtc, nvrtcGetProgramLog, program, text.data());
  text.resize(text.find('\0'));
  return text;
}

std::string compile_with(const Library& nvrtc, const std::string& source,
                         std::span<const KernelHeader> headers, const std::string& architecture) {
  const auto texts = transformed(headers, [](const KernelHeader& header) { return header.text; });
  const auto names = transformed(headers, [](const KernelHeader& header) { return header.name; });
  nvrtcProgram program = nullptr;
  TAUT_NVRTC(nvrtc, nvrtcCreateProgram, &program, source.c_str(), "kernel.cu", length(texts),
             texts.data(), names.data());
  const std::unique_ptr<nvrtcProgram, nvrtcResult (*)(nvrtcProgram*)> owner(
      &program, nvrtc.function<decltype(nvrtcDestroyProgram)>("nvrtcDestroyProgram"));

  const std::string target = "--gpu-architecture=" + architecture;
  std::vector options{target.c_str(), "--std=c++20", "--device-as-default-execution-space",
                      "--disable-warnings"};
  // The timing cache keeps the cubins that matter, so NVRTC's own cache would only take time.
  if (nvrtc_version() >= 12090) options.push_back("--no-cache");
  if (TAUT_NVRTC_TRY(nvrtc, nvrtcCompileProgram, program, length(options), options.data()) !=
      NVRTC_SUCCESS) {
    fail(ErrorCode::internal, "internal error: a generated kernel does not compile for {}:\n{}\n{}",
         architecture, log_of(nvrtc, program), source);
  }
  if (const std::string remarks = log_of(nvrtc, program); !remarks.empty())
    log(Severity::verbose, "NVRTC: {}", remarks);
  std::size_t size = 0;
  TAUT_NVRTC(nvrtc, nvrtcGetCUBINSize, program, &size);
  std::string result(size, '\0');
  TAUT_NVRTC(nvrtc, nvrtcGetCUBIN, program, result.data());
  return result;
}

/// For the length of its first compile, a library puts its own handlers of these signals in the
/// place of the program's. Two copies that did so at once would restore each other's, and the
/// program would lose its own for good. So each first compiles an empty source, alone.
void warm_up(const Library& nvrtc, const std::string& architecture) {
  constexpr std::array kSignals{SIGINT, SIGTERM, SIGXFSZ};
  static std::mutex mutex;
  const ForkGuard guard;
  const std::lock_guard lock(mutex);
  std::array<struct sigaction, kSignals.size()> actions{};
  for (int i = 0; i < length(kSignals); ++i) sigaction(kSignals[i], nullptr, &actions[i]);
  compile_with(nvrtc, "", {}, architecture);
  // NVRTC restores the handlers, but not their flags.
  for (int i = 0; i < length(kSignals); ++i) sigaction(kSignals[i], &actions[i], nullptr);
}

/// NVRTC's front end runs under a lock, which lets one library keep only about four threads busy.
/// More threads get copies of it.
const Library& library_for(int thread, const std::string& architecture) {
  constexpr int kThreadsEach = 4;
  struct Slot {
    std::once_flag opened;
    std::optional<Library> library;
  };
  static std::array<Slot, 4> slots;
  const int number = thread / kThreadsEach % length(slots);
  Slot& slot = slots[number];
  std::call_once(slot.opened, [&] {
    slot.library = number == 0 ? original() : open_copy();
    warm_up(*slot.library, architecture);
  });
  return *slot.library;
}

}  // namespace

int nvrtc_version() {
  int major = 0;
  int minor = 0;
  TAUT_NVRTC(original(), nvrtcVersion, &major, &minor);
  return 1000 * major + 10 * minor;
}

std::vector<int> nvrtc_capabilities() {
  int count = 0;
  TAUT_NVRTC(original(), nvrtcGetNumSupportedArchs, &count);
  std::vector<int> known(count);
  TAUT_NVRTC(original(), nvrtcGetSupportedArchs, known.data());
  return known;
}

std::string compile_to_cubin(const std::string& source, std::span<const KernelHeader> headers,
                             const std::string& architecture) {
  std::string cubin;
  // NVRTC never frees 2 kB for each thread that has called it, and each build brings new threads.
  call_on_lasting_thread([&](int thread) {
    cubin = compile_with(library_for(thread, architecture), source, headers, architecture);
  });
  return cubin;
}

}  // namespace taut::cuda

#include "base/library.h"

#include <dlfcn.h>

#include <filesystem>

#include "base/error.h"
#include "base/fork.h"

namespace taut {

Library::Library(std::string title, const std::vector<std::string>& paths)
    : title_(std::move(title)) {
  const ForkGuard guard;
  std::string reason;
  for (const std::string& path : paths) {
    handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    reason = dlerror();  // the last is the most telling: later paths name files that exist
  }
  fail(ErrorCode::device_unavailable, "cannot load {}: {}", title_, reason);
}

Library Library::module(const std::string& name) {
  return {format("Taut's {} module", name), {module_path(name)}};
}

std::string module_path(const std::string& name) {
  return format("{}/taut/{}.so", library_folder(), name);
}

void* Library::address(const char* name) const {
  void* found = dlsym(handle_, name);
  if (found == nullptr) {
    fail(ErrorCode::device_unavailable, "{} is too old: it has no {}", title_, name);
  }
  return found;
}

std::string library_folder() {
  static const char anchor = 0;
  Dl_info info{};
  invariant(dladdr(&anchor, &info) != 0, "the runtime library has a path");
  return std::filesystem::weakly_canonical(info.dli_fname).parent_path();
}

}  // namespace taut

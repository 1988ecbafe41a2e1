#pragma once

#include <cstdlib>
#include <filesystem>

#include "base/error.h"

namespace taut {

/// A new folder among the system's temporary files, which is removed with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder() {
    const char* base = std::getenv("TMPDIR");
    path_ = format("{}/taut-XXXXXX", base != nullptr && *base != '\0' ? base : "/tmp");
    if (mkdtemp(path_.data()) == nullptr)
      fail(ErrorCode::io, "cannot make {}; set TMPDIR to a writable folder", quote(path_));
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string file(std::string_view name) const { return format("{}/{}", path_, name); }

 private:
  std::string path_;
};

}  // namespace taut

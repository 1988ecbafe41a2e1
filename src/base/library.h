// Shared libraries that are opened at run time. None is ever closed.
#pragma once

#include <string>
#include <vector>

namespace taut {

class Library {
 public:
  /// Opens the first of `paths` that loads. Otherwise throws `device_unavailable`, naming `title`.
  Library(std::string title, const std::vector<std::string>& paths);

  /// One of Taut's own modules, such as "cuda_run", from beside the runtime library.
  static Library module(const std::string& name);

  /// Throws if the library lacks it, which means that the library is too old.
  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(address(name));
  }

  void* handle() const { return handle_; }

 private:
  void* address(const char* name) const;

  std::string title_;
  void* handle_ = nullptr;
};

/// The folder that holds the runtime library.
std::string library_folder();
std::string module_path(const std::string& name);

}  // namespace taut

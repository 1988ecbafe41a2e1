#pragma once

#include "base/library.h"

namespace taut::cuda {

/// Opens an NVIDIA library, such as "libnvrtc.so.13". Where the loader does not find it, this looks
/// in the CUDA toolkit's folder and among the `nvidia-*` packages of Python environments.
Library open_nvidia_library(const std::string& title, const std::string& file);

/// The major versions of CUDA that Taut runs with.
constexpr int kOldestCuda = 12, kNewestCuda = 13;

/// "libNAME.so.MAJOR".
std::string toolkit_library(const std::string& name, int major);

struct ToolkitLibrary {
  Library library;
  int major;
};

/// Opens the newest "libNAME.so.MAJOR" that the driver supports. One that `needs_driver` is never
/// newer than that, and any other is only if nothing else is installed.
ToolkitLibrary open_toolkit_library(const std::string& title, const std::string& name,
                                    bool needs_driver);

}  // namespace taut::cuda

// NVIDIA's headers rename some functions by macros, so the name is expanded before it is quoted.
#define TAUT_QUOTED(name) #name
/// The function `name` of a Library, looked up once.
#define TAUT_IMPORT(library, name)                                                       \
  [] {                                                                                   \
    static auto* const function = (library).function<decltype(name)>(TAUT_QUOTED(name)); \
    return function;                                                                     \
  }()

#include "backends/cuda/run/libraries.h"

#include <glob.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <sstream>

#include "backends/cuda/run/driver.h"
#include "base/error.h"

namespace taut::cuda {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void append_matches(const std::string& pattern, std::vector<std::string>& paths) {
  glob_t found{};
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0)
    paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
}

/// The environment that Taut was set up in, and those whose programs are on the PATH.
std::vector<std::string> python_prefixes() {
  std::vector<std::string> prefixes{library_folder() + "/../../.venv"};
  std::istringstream path(environment("PATH"));
  for (std::string folder; std::getline(path, folder, ':');) {
    if (folder.starts_with('/')) prefixes.push_back(std::filesystem::path(folder).parent_path());
  }
  return prefixes;
}

/// With no driver, plans are built for other machines.
int newest_supported_major() {
  try {
    return std::clamp(driver_version() / 1000, kOldestCuda, kNewestCuda);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::device_unavailable) throw;
    return emulated_cuda_version(1000 * kNewestCuda) / 1000;
  }
}

}  // namespace

Library open_nvidia_library(const std::string& title, const std::string& file) {
  // A wheel's neighbours come first: PyTorch may be imported later, and needs just those.
  std::vector<std::string> paths;
  append_matches(format("{}/../../nvidia/*/lib/{}", library_folder(), file), paths);
  paths.push_back(file);
  for (const std::string& toolkit : {environment("CUDA_HOME"), std::string("/usr/local/cuda")}) {
    if (!toolkit.empty()) append_matches(format("{}/lib64/{}", toolkit, file), paths);
  }
  for (const std::string& prefix : python_prefixes()) {
    append_matches(format("{}/lib/python3*/*-packages/nvidia/*/lib/{}", prefix, file), paths);
  }
  return {title, paths};
}

std::string toolkit_library(const std::string& name, int major) {
  return format("lib{}.so.{}", name, major);
}

ToolkitLibrary open_toolkit_library(const std::string& title, const std::string& name,
                                    bool needs_driver) {
  const int supported = newest_supported_major();
  std::vector<int> majors;
  for (int major = supported; major >= kOldestCuda; --major) majors.push_back(major);
  for (int major = supported + 1; major <= kNewestCuda && !needs_driver; ++major)
    majors.push_back(major);
  std::optional<std::string> first_failure;
  for (const int major : majors) {
    try {
      return {open_nvidia_library(title, toolkit_library(name, major)), major};
    } catch (const Error& error) {
      if (!first_failure) first_failure = error.what();
    }
  }
  throw Error(ErrorCode::device_unavailable, *first_failure);
}

}  // namespace taut::cuda

#include "backends/cuda/run/libraries.h"

#include <cuda.h>
#include <glob.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "base/format.h"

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

std::string toolkit_library(const std::string& name) {
  return format("lib{}.so.{}", name, CUDA_VERSION / 1000);
}

}  // namespace taut::cuda

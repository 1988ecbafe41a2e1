#include "builder/target.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/library.h"

namespace taut::builder {

std::unique_ptr<Target> open_target(const TargetOptions& options) {
  const bool is_gpu = options.architecture.starts_with("sm_");
  if (!is_gpu && options.architecture != "cpu") {
    fail(ErrorCode::invalid_argument,
         "{} is not a target; use cpu, or a GPU architecture such as sm_90",
         quote(options.architecture));
  }
  const Library module = Library::module(is_gpu ? "cuda_build" : "cpu_build");
  return std::unique_ptr<Target>(module.function<OpenTarget>("taut_open_target")(options));
}

std::string module_digest(const std::string& name) {
  return digest(read_file(module_path(name)).view);
}

}  // namespace taut::builder

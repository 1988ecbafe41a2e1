#pragma once

#include <stdexcept>
#include <string>

namespace taut {

enum class ErrorCode {
  invalid_argument,    ///< A shape, option or tensor that the caller gave is wrong.
  invalid_model,       ///< The network breaks a rule of ONNX.
  unsupported,         ///< The network is valid, but Taut cannot run it.
  invalid_plan,        ///< The file is not a plan, or is damaged.
  incompatible_plan,   ///< The plan has no code for this device; `Builder::retarget` makes some.
  io,                  ///< A file cannot be read or written.
  device_unavailable,  ///< The device, or a library that it needs, is missing.
  cancelled,           ///< The progress callback stopped the build.
  out_of_memory,
  device_fault,          ///< The driver or a vendor library failed.
  internal,              ///< A bug in Taut.
  missing_plugin,        ///< A plan needs a plugin that is not registered.
  plugin_failed,         ///< A plugin reported a failure, or broke a rule of its interface.
  communication_failed,  ///< Another rank has stopped, or its collectives do not match.
  overflow,              ///< A tensor does not fit float16, and the run could not be repeated.
};

/// The only exception type that Taut throws.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace taut

// Errors, logs and configurations, between Triton's C interface and C++.
#pragma once

#include <taut/taut.h>

#include <exception>

#include "api.h"
#include "base/error.h"
#include "base/json.h"
#include "base/lists.h"
#include "base/log.h"

namespace taut::triton {

/// Both take ownership of the status. If it is an error, one throws and the other logs it.
void check(Status status);
void warn_unless_ok(Status status);

/// Null if `failure` is.
Status to_status(const std::exception_ptr& failure);

/// What `body` throws, or null.
template <class Body>
std::exception_ptr failure_of(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

void log_to_server(Severity severity, std::string_view message);

/// The server's `--backend-config` settings for this back end.
std::map<std::string, std::string> backend_settings(BackendHandle* backend);
Json read_config(ModelHandle* model);
void write_config(ModelHandle* model, const Json& config);

/// The value at a path such as "/optimization/cuda", or null.
const Json& field(const Json& object, const std::string& path);

}  // namespace taut::triton

#include "server.h"

namespace taut::triton {
namespace {

using OwnedStatus = std::unique_ptr<ServerError, decltype(&TRITONSERVER_ErrorDelete)>;
using OwnedMessage = std::unique_ptr<Message, decltype(&TRITONSERVER_MessageDelete)>;

StatusCode status_code(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
    case ErrorCode::invalid_model:
    case ErrorCode::invalid_plan:
    case ErrorCode::overflow:
      return StatusCode::invalid_argument;
    case ErrorCode::unsupported:
      return StatusCode::unsupported;
    case ErrorCode::device_unavailable:
    case ErrorCode::out_of_memory:
      return StatusCode::unavailable;
    case ErrorCode::cancelled:
      return StatusCode::cancelled;
    default:
      return StatusCode::internal;
  }
}

Json parse_message(Message* message) {
  const char* text = nullptr;
  std::size_t bytes = 0;
  check(TRITONSERVER_MessageSerializeToJson(message, &text, &bytes));
  return Json::parse(text, text + bytes);
}

}  // namespace

void check(Status status) {
  const OwnedStatus owned(status, TRITONSERVER_ErrorDelete);
  if (owned) throw Error(ErrorCode::internal, TRITONSERVER_ErrorMessage(status));
}

void warn_unless_ok(Status status) {
  const OwnedStatus owned(status, TRITONSERVER_ErrorDelete);
  if (owned) write_log(Severity::warning, TRITONSERVER_ErrorMessage(status));
}

Status to_status(const std::exception_ptr& failure) {
  if (!failure) return nullptr;
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return TRITONSERVER_ErrorNew(status_code(error.code()), error.what());
  } catch (const std::exception& error) {
    return TRITONSERVER_ErrorNew(StatusCode::internal, error.what());
  } catch (...) {
    return TRITONSERVER_ErrorNew(StatusCode::internal, "an exception of unknown type");
  }
}

void log_to_server(Severity severity, std::string_view message) {
  const LogLevel level = severity == Severity::warning ? LogLevel::warning
                         : severity == Severity::info  ? LogLevel::info
                                                       : LogLevel::verbose;
  if (!TRITONSERVER_LogIsEnabled(level)) return;
  const OwnedStatus ignored(TRITONSERVER_LogMessage(level, "taut", 0, std::string(message).c_str()),
                            TRITONSERVER_ErrorDelete);
}

std::map<std::string, std::string> backend_settings(BackendHandle* backend) {
  Message* message = nullptr;
  check(TRITONBACKEND_BackendConfig(backend, &message));
  return parse_message(message).value("cmdline", std::map<std::string, std::string>());
}

Json read_config(ModelHandle* model) {
  Message* message = nullptr;
  check(TRITONBACKEND_ModelConfig(model, kConfigVersion, &message));
  return parse_message(OwnedMessage(message, TRITONSERVER_MessageDelete).get());
}

void write_config(ModelHandle* model, const Json& config) {
  const std::string text = json_text(config);
  Message* message = nullptr;
  check(TRITONSERVER_MessageNewFromSerializedJson(&message, text.data(), text.size()));
  const OwnedMessage owned(message, TRITONSERVER_MessageDelete);
  check(TRITONBACKEND_ModelSetConfig(model, kConfigVersion, message));
}

const Json& field(const Json& object, const std::string& path) {
  static const Json kAbsent;
  const Json::json_pointer pointer(path);
  return object.contains(pointer) ? object.at(pointer) : kAbsent;
}

}  // namespace taut::triton

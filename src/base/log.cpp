#include "base/log.h"

#include <cstdio>
#include <mutex>

namespace taut {
namespace {

void print_warnings(Severity severity, std::string_view message) {
  if (severity == Severity::warning) fmt::print(stderr, "taut: warning: {}\n", message);
}

std::recursive_mutex logger_mutex;  // recursive, since a logger may call back into Taut
Logger current_logger = print_warnings;

}  // namespace

void set_logger(Logger logger) {
  const std::lock_guard lock(logger_mutex);
  current_logger = std::move(logger);
}

void write_log(Severity severity, std::string_view message) {
  const std::lock_guard lock(logger_mutex);
  if (current_logger) current_logger(severity, message);
}

}  // namespace taut

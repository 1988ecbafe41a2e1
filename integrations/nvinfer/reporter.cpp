#include "reporter.h"

#include <mutex>

#include "base/log.h"

namespace taut::nvinfer {
namespace {

using Level = nvinfer1::ILogger::Severity;

/// Keeps a logger from going while it is called. It is recursive, since a logger may call Taut.
std::recursive_mutex& logger_mutex() {
  static auto& mutex = *new std::recursive_mutex;
  return mutex;
}

}  // namespace

Reporter::Reporter(nvinfer1::ILogger& logger) : logger_(logger) {
  latest_ = this;
  set_logger([](Severity severity, std::string_view message) {
    constexpr Level kLevels[] = {Level::kVERBOSE, Level::kINFO, Level::kWARNING};
    const std::lock_guard lock(logger_mutex());
    if (const Reporter* latest = latest_) {
      latest->logger_.log(kLevels[static_cast<int>(severity)], std::string(message).c_str());
    } else if (severity == Severity::warning) {
      fmt::print(stderr, "taut: warning: {}\n", message);
    }
  });
}

Reporter::~Reporter() {
  const std::lock_guard lock(logger_mutex());
  const Reporter* self = this;
  latest_.compare_exchange_strong(self, nullptr);
}

void Reporter::report(const char* call, const std::string& problem) const noexcept {
  logger_.log(Level::kERROR, format("{}: {}", call, problem).c_str());
}

}  // namespace taut::nvinfer

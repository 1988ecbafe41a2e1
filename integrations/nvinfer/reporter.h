#pragma once

#include <NvInferRuntime.h>

#include <atomic>
#include <exception>
#include <memory>
#include <string>

namespace taut::nvinfer {

/// Turns exceptions into messages to a program's logger. Taut's own messages go to the logger of
/// the object that was called last.
class Reporter {
 public:
  explicit Reporter(nvinfer1::ILogger& logger);
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;
  ~Reporter();

  nvinfer1::ILogger& logger() const { return logger_; }

  /// Returns what `body` does, or `otherwise` if it throws.
  template <class Result, class Body>
  Result attempt(const char* call, Result otherwise, const Body& body) const noexcept {
    latest_.store(this, std::memory_order_release);
    try {
      return body();
    } catch (const std::exception& error) {
      report(call, error.what());
      return otherwise;
    }
  }

  /// Whether `body` returns without throwing.
  template <class Body>
  bool succeeds(const char* call, const Body& body) const noexcept {
    return attempt(call, false, [&] { return body(), true; });
  }

  void report(const char* call, const std::string& problem) const noexcept;

 private:
  static inline std::atomic<const Reporter*> latest_ = nullptr;
  nvinfer1::ILogger& logger_;
};

using SharedReporter = std::shared_ptr<const Reporter>;

}  // namespace taut::nvinfer

#pragma once

#include <taut/config.h>

#include <chrono>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace taut::builder {

/// Tells the user's callback how far the build is, and throws when it asks to stop.
class ProgressReporter {
 public:
  explicit ProgressReporter(std::function<bool(const Progress&)> callback)
      : callback_(std::move(callback)) {}

  void begin(std::string_view phase, std::int64_t total) {
    const std::lock_guard lock(mutex_);
    if (phase != progress_.phase) end_phase();
    progress_ = {phase, 0, total};
    report();
  }

  /// Logs how long the phase took. Beginning another does that too.
  void end_phase() {
    const auto now = std::chrono::steady_clock::now();
    const std::chrono::duration<double> elapsed = now - std::exchange(start_, now);
    const std::string_view phase = std::exchange(progress_.phase, {});
    if (!phase.empty()) log(Severity::verbose, "{} took {:.2f} s", phase, elapsed.count());
  }

  /// May be called from any thread.
  void advance() {
    const std::lock_guard lock(mutex_);
    ++progress_.done;
    report();
  }

 private:
  void report() {
    cancelled_ = cancelled_ || (callback_ && !callback_(progress_));
    if (cancelled_) fail(ErrorCode::cancelled, "the build was cancelled");
  }

  std::function<bool(const Progress&)> callback_;
  std::mutex mutex_;
  Progress progress_;
  std::chrono::steady_clock::time_point start_;  ///< Of the phase.
  bool cancelled_ = false;
};

}  // namespace taut::builder

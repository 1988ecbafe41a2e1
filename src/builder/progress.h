#pragma once

#include <taut/config.h>

#include <mutex>

#include "base/error.h"

namespace taut::builder {

/// Tells the user's callback how far the build is, and throws when it asks to stop.
class ProgressReporter {
 public:
  explicit ProgressReporter(std::function<bool(const Progress&)> callback)
      : callback_(std::move(callback)) {}

  void begin(std::string_view phase, std::int64_t total) {
    const std::lock_guard lock(mutex_);
    progress_ = {phase, 0, total};
    report();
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
  bool cancelled_ = false;
};

}  // namespace taut::builder

// What the command prints besides its results: notes, errors and a progress bar, all on stderr.
#pragma once

#include <taut/config.h>
#include <taut/logger.h>

#include <chrono>

#include "base/format.h"

namespace taut::tools {

void show_log_from(Severity least);
void report_error(std::string_view message);

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Appears once a build has taken a second. Off a terminal it prints a line for each phase instead.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(const Progress& progress);

 private:
  Stopwatch stopwatch_;
  std::string announced_;
};

/// For a name that another tool's format leaves unquoted: control characters become spaces.
std::string plain_text(std::string name);

/// A line of the results, on stdout.
template <class... Arguments>
void say(Pattern<Arguments...> pattern, const Arguments&... arguments) {
  fmt::print("{}\n", taut::format(pattern, arguments...));
}

}  // namespace taut::tools

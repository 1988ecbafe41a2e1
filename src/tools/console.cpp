#include "tools/console.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <utility>

namespace taut::tools {
namespace {

std::mutex console_mutex;
bool bar_is_showing = false;

/// Writes over the bar, if it is there.
void write_text(std::string_view text, bool is_bar) {
  const std::lock_guard lock(console_mutex);
  fmt::print(stderr, "{}{}", std::exchange(bar_is_showing, is_bar) ? "\r\033[K" : "", text);
}

}  // namespace

void show_log_from(Severity least) {
  set_logger([least](Severity severity, std::string_view message) {
    const char* label =
        severity == Severity::warning ? "warning: " : (severity == Severity::info ? "note: " : "");
    if (severity >= least) write_text(format("{}{}\n", label, message), false);
  });
}

void report_error(std::string_view message) { write_text(format("error: {}\n", message), false); }

std::string plain_text(std::string name) {
  std::ranges::replace_if(
      name, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }, ' ');
  return name;
}

ProgressBar::~ProgressBar() { write_text("", false); }

void ProgressBar::show(const Progress& progress) {
  constexpr std::int64_t kWidth = 30;
  if (stopwatch_.seconds() < 1 || progress.total == 0) return;
  if (isatty(STDERR_FILENO) != 0) {
    const std::string filled(kWidth * progress.done / progress.total, '#');
    write_text(format("{:<10} [{:<30}] {}/{}  {:.0f} s", progress.phase, filled, progress.done,
                      progress.total, stopwatch_.seconds()),
               true);
  } else if (std::exchange(announced_, progress.phase) != progress.phase) {
    write_text(format("{}...\n", progress.phase), false);
  }
}

}  // namespace taut::tools

// `taut devices --check`. Its table is in Markdown, for pasting into a bug report.
#include <taut/runtime.h>

#include "tools/check/kernel_checks.h"
#include "tools/commands.h"
#include "tools/console.h"

namespace taut::tools {
namespace {

std::string outcome_of(const FamilyReport& report, bool has_run) {
  if (!report.failures.empty()) return "FAILED";
  if (report.checked > 0) return has_run ? "ok" : "compiles";
  return report.declined.empty() ? "not reached" : "not used: " + report.declined;
}

bool check_target(const builder::TargetOptions& target) {
  const runtime::Backend* backend = target.backend;
  const Stopwatch stopwatch;
  say("Taut {} for {}: {}\n", version(), target.architecture,
      builder::open_target(target)->description());
  const std::vector<FamilyReport> reports = check_kernels(target);
  const auto row = [](const auto&... cells) {
    say("| {:<18} | {:<28} | {:>7} | {:>7} | {} |", cells...);
  };
  row("Family", "Precisions", "Kernels", "Error", "Result");
  row("---", "---", "---", "---", "---");
  int checked = 0;
  std::vector<std::string> failures;
  for (const FamilyReport& report : reports) {
    const bool has_run = backend != nullptr && report.checked > 0;
    row(report.family, join(report.precisions, " "), report.checked,
        has_run ? format("{:.0e}", report.largest_error) : "", outcome_of(report, has_run));
    checked += report.checked;
    for (const std::string& failure : report.failures)
      failures.push_back(format("{}: {}", report.family, failure));
  }
  say("");
  for (const std::string& failure : failures) say("- {}", failure);
  say("{} of {} kernels {}, in {:.0f} s", checked - length(failures), checked,
      backend != nullptr ? "match the reference" : "compile; none was run", stopwatch.seconds());
  return failures.empty();
}

}  // namespace

bool check_device(const BuildOptions& options) {
  show_log_from(Severity::warning);  // the notes of calibration are no news here
  const runtime::Backend* backend =
      options.targets.empty() ? &runtime::backend_for(Device::parse(options.device)) : nullptr;
  return check_target(
      {.architecture = backend != nullptr ? backend->info().architecture : options.targets[0],
       .backend = backend,
       .vendor_libraries = !options.no_vendor_libraries});
}

}  // namespace taut::tools

#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "tools/console.h"
#include "tools/subject.h"

namespace taut::tools {
namespace {

namespace fs = std::filesystem;

/// Before the build, so that a slip costs neither the wait nor the model.
void check_destination(const Options& options) {
  std::error_code ignored;
  const fs::path folder = fs::absolute(options.plan_path, ignored).parent_path();
  if (fs::is_directory(options.plan_path, ignored) || access(folder.c_str(), W_OK) != 0) {
    fail(ErrorCode::io,
         "cannot write {}: it must name a file in a folder that exists and is writable",
         quote(options.plan_path));
  }
  if (is_plan_file(options.file)) {
    if (!options.build.shapes.empty())
      fail(ErrorCode::invalid_argument,
           "a plan's shapes cannot change; build again from the model");
  } else if (fs::equivalent(options.file, options.plan_path, ignored)) {
    fail(ErrorCode::invalid_argument, "the plan would overwrite the model {}", quote(options.file));
  }
}

}  // namespace

void build(const Options& options) {
  check_destination(options);
  const Stopwatch stopwatch;
  const Plan plan = Subject(options).plan();
  plan.save(options.plan_path);
  say("{}: {} for {}, built in {:.1f} s", options.plan_path, plan.precision(),
      join(plan.targets(), " and "), stopwatch.seconds());
}

}  // namespace taut::tools

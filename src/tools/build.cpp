#include "base/error.h"
#include "base/log.h"
#include "tools/console.h"
#include "tools/subject.h"

namespace taut::tools {

void build(const Options& options) {
  if (is_plan_file(options.file) && !options.build.shapes.empty())
    fail(ErrorCode::invalid_argument, "a plan's shapes cannot change; build again from the model");

  const Stopwatch stopwatch;
  Options implied = options;
  implied.build.refittable = options.build.refittable || options.strips_weights;
  const Plan plan = Subject(implied).plan();
  const Stopwatch writing;
  (options.strips_weights ? strip_weights(plan) : plan).save(options.destination);
  log(Severity::verbose, "writing took {:.2f} s", writing.seconds());
  say("{}: {} for {}, built in {:.1f} s", options.destination, plan.precision(),
      join(plan.targets(), " and "), stopwatch.seconds());
}

}  // namespace taut::tools

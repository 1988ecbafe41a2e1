#include "tools/peers/trtexec/engine_reports.h"

#include "base/log.h"
#include "plan/access.h"
#include "tools/console.h"
#include "tools/peers/trtexec/reports.h"

namespace taut::tools {
namespace {

void report_ranges(const Plan& plan) {
  const std::vector<Profile> profiles = plan.profiles();
  for (int number = 0; number < std::max(length(profiles), 1); ++number) {
    for (const TensorInfo& input : plan.inputs()) {
      const bool is_named = !profiles.empty() && profiles[number].contains(input.name);
      const ShapeRange range =
          is_named ? profiles[number].at(input.name) : ShapeRange::fixed(input.shape);
      inform(format("Model input {} (profile {}): min={}, opt={}, max={}", input.name, number,
                    shape_text(range.min), shape_text(range.opt), shape_text(range.max)));
    }
  }
}

void report_weights(const Plan& plan) {
  inform("Refittable weights:");
  for (const TensorInfo& weight : plan.weights())
    inform(format("{}: {} {}", weight.name, weight.type, shape_text(weight.shape)));
}

/// With the values that the weights already have.
void time_refit(const Workload& workload) {
  const plan::Contents& contents = PlanAccess::contents(workload.plan);
  if (contents.is_stripped())
    fail(ErrorCode::invalid_argument, "the plan is stripped; give --refitFromOnnx=MODEL too");
  NamedTensors weights;
  for (const plan::NamedConstant& source : contents.refitting.value().sources) {
    if (source.weight >= 0) weights[source.name] = contents.weights[source.weight];
  }
  const Stopwatch stopwatch;
  const Engine engine(taut::refit(workload.plan, weights), workload.device, workload.engine);
  inform(format("Engine refitted in {:g} ms, with {} weights.", 1e3 * stopwatch.seconds(),
                weights.size()));
}

/// From bytes in memory to an engine on the device.
void time_deserializing(const Workload& workload) {
  constexpr int kRepeats = 20;
  const std::vector<std::byte> bytes = workload.plan.serialize();
  const auto time_one = [&] {
    const Stopwatch stopwatch;
    const Engine engine(Plan::deserialize(bytes), workload.device, workload.engine);
    return 1e3 * stopwatch.seconds();
  };
  time_one();  // starts the device and its libraries
  const double first = time_one();
  double total = 0;
  for (int i = 0; i < kRepeats; ++i) total += time_one();
  inform(format("First deserialization time = {:g} milliseconds", first));
  inform(
      format("Total deserialization time = {:g} milliseconds in {} iterations, average time = {:g} "
             "milliseconds, first time = {:g} milliseconds.",
             total, kRepeats, total / kRepeats, first));
}

}  // namespace

void report_plan_version(const std::string& path) {
  const Plan plan = Plan::load(path);
  inform(format("Plan was created with {}", PlanAccess::contents(plan).producer));
}

void report_engine(const TrtexecRequest& request, const Workload& workload) {
  if (request.dumps_ranges) report_ranges(workload.plan);
  const auto may_refit = [&](std::string_view flag) {
    if (PlanAccess::contents(workload.plan).refitting) return true;
    log(Severity::info, "--{} has no effect: the engine was built without --refit", flag);
    return false;
  };
  if (request.dumps_weights && may_refit("dumpRefit")) report_weights(workload.plan);
  if (request.times_refit && may_refit("timeRefit")) time_refit(workload);
  if (request.times_deserializing) time_deserializing(workload);
}

}  // namespace taut::tools

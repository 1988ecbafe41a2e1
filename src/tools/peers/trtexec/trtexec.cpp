// Builds, saves, loads and times as trtexec does.
#include <taut/runtime.h>

#include "tools/console.h"
#include "tools/peers/trtexec/configure.h"
#include "tools/peers/trtexec/engine_reports.h"
#include "tools/peers/trtexec/references.h"
#include "tools/peers/trtexec/reports.h"
#include "tools/peers/trtexec/tensor_dumps.h"

namespace taut::tools {
namespace {

constexpr int kMostProfiledRuns = 1000;

/// The workload, and the inputs that a run must be given.
std::pair<Workload, std::vector<TensorInfo>> prepare(const TrtexecRequest& request) {
  Options options = request.options;
  Subject subject(options);
  const std::vector<TensorInfo> inputs = subject.inputs();
  const NamedShapes run_shapes = parse_shapes(request.shapes, "shapes", inputs);
  if (Network* network = subject.network())
    subject.set_options(configure_build(request.build, run_shapes, *network, options.build));
  if (!request.refit_from.empty()) subject.refit(request.refit_from);
  for (const auto& [name, shape] : run_shapes)
    options.build.shapes.push_back(format("{}={}", name, shape_text(shape)));

  Workload workload = prepare_workload(subject, {}, options);
  inform(format("Engine {} in {:g} sec, in {} for {}.",
                subject.network() != nullptr ? "built" : "loaded", workload.build_seconds,
                workload.plan.precision(), device_title(workload.device)));
  if (!options.destination.empty())
    (options.strips_weights ? strip_weights(workload.plan) : workload.plan)
        .save(options.destination);
  load_sample(request.samples.front(), inputs, workload);
  return {std::move(workload), inputs};
}

void time_and_report(const TrtexecRequest& request, const Workload& workload) {
  BoundRun run(load_executable(workload), workload, context_options(request.options));
  const Load load = send_queries(run, workload, request.options);
  report_times(request, load, workload.device);
  report_outputs(request, run);
  dump_bindings(request, workload, run);
  report_profile(request, run,
                 std::min(length(load.queries) / request.options.load.streams,
                          std::max(kMostProfiledRuns, request.options.load.iterations)));
}

bool carry_out(const TrtexecRequest& request) {
  if (request.shows_version_only) {
    report_plan_version(request.options.file);
    return true;
  }
  check(request.options.load);
  for (const std::string& library : request.options.plugins) load_plugins(library);
  auto [workload, inputs] = prepare(request);
  report_layers(request, program_of(workload));
  report_engine(request, workload);
  if (request.skips_inference) inform("Skipped inference phase since --skipInference is added.");
  if (request.skips_inference || request.times_deserializing) return true;

  const bool passes = test_references(request, inputs, workload);
  save_debug_tensors(request, workload);
  time_and_report(request, workload);
  return passes;
}

/// One flag may hold a password.
std::string shown_argument(const std::string& argument) {
  const std::string secret = "--remoteAutoTuningConfig=";
  return argument.starts_with(secret) ? secret + "..." : plain_text(argument);
}

}  // namespace

bool trtexec(const std::vector<std::string>& arguments) {
  const auto announce = [&](std::string_view state) {
    say("&&&& {} Taut.trtexec [Taut v{}] # trtexec {}", state, version(),
        join(transformed(arguments, shown_argument), " "));
    std::fflush(stdout);
  };
  try {
    Flags flags(arguments);
    if (flags.is_on("help")) {
      say("{}", kTrtexecHelp);
      return true;
    }
    if (flags.is_on("verbose")) show_log_from(Severity::verbose);
    announce("RUNNING");
    const bool passes = carry_out(read_trtexec_flags(flags));
    announce(passes ? "PASSED" : "FAILED");
    return passes;
  } catch (...) {
    announce("FAILED");
    throw;
  }
}

}  // namespace taut::tools

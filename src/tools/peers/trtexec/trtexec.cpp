// Builds, saves, loads and times as trtexec does.
#include <taut/runtime.h>

#include "api/network_state.h"
#include "base/log.h"
#include "tools/console.h"
#include "tools/peers/raw_inputs.h"
#include "tools/peers/trtexec/reports.h"

namespace taut::tools {
namespace {

constexpr int kMostProfiledRuns = 1000;

/// With no ranges, the shapes to run with are those to build for.
Profile read_profile(const TrtexecRequest& request, const NamedShapes& run_shapes,
                     const std::vector<TensorInfo>& inputs) {
  const NamedShapes min = parse_shapes(request.min_shapes, "minShapes", inputs);
  const NamedShapes opt = parse_shapes(request.opt_shapes, "optShapes", inputs);
  const NamedShapes max = parse_shapes(request.max_shapes, "maxShapes", inputs);
  Profile profile;
  for (const TensorInfo& input : inputs) {
    const auto first_of = [&](std::initializer_list<const NamedShapes*> sources) {
      for (const NamedShapes* shapes : sources) {
        if (shapes->contains(input.name)) return std::optional(shapes->at(input.name));
      }
      return std::optional<Shape>();
    };
    const std::optional<Shape> usual = first_of({&opt, &max, &min, &run_shapes});
    if (!usual) continue;
    const ShapeRange& range = profile[input.name] = {first_of({&min}).value_or(*usual), *usual,
                                                     first_of({&max}).value_or(*usual)};
    const auto given = min.count(input.name) + opt.count(input.name) + max.count(input.name);
    if (given == 1 || given == 2) {
      log(Severity::warning, "input {} lacks a min, opt or max shape, so its range is {}..{}..{}",
          quote(input.name), shape_text(range.min), shape_text(range.opt), shape_text(range.max));
    }
  }
  complete(profile, inputs);
  return profile;
}

/// trtexec would make scales up, and time a network that gives wrong answers.
void note_if_unquantized(const Network& network) {
  const auto& nodes = NetworkAccess::model(network).nodes;
  if (std::ranges::count(nodes, "DequantizeLinear", &onnx::Node::type) > 0) return;
  log(Severity::info,
      "the model is not quantized, so nothing runs in 8 bits; `taut build --calibrate` does that");
}

Workload prepare(const TrtexecRequest& request) {
  Options options = request.options;
  Subject subject(options);
  const std::vector<TensorInfo> inputs = subject.inputs();
  const NamedShapes run_shapes = parse_shapes(request.shapes, "shapes", inputs);
  if (subject.network() != nullptr) {
    subject.set_shapes(shape_arguments(read_profile(request, run_shapes, inputs)));
    if (request.wants_8_bits) note_if_unquantized(*subject.network());
  }
  if (!request.refit_from.empty()) subject.refit(parse_onnx(request.refit_from));
  for (const auto& [name, shape] : run_shapes)
    options.build.shapes.push_back(format("{}={}", name, shape_text(shape)));

  Workload workload = prepare_workload(subject, {}, options);
  inform(format("Engine {} in {:g} sec, in {} for {}.",
                subject.network() != nullptr ? "built" : "loaded", workload.build_seconds,
                workload.plan.precision(), device_title(workload.device)));
  if (!options.destination.empty())
    (options.strips_weights ? strip_weights(workload.plan) : workload.plan)
        .save(options.destination);
  for (const std::string& entry : request.input_files) {
    const auto [pattern, path] = split_name(entry, "loadInputs");
    for (const std::string& name : matching_inputs(pattern, inputs)) load_raw(path, name, workload);
  }
  return workload;
}

void carry_out(const TrtexecRequest& request) {
  check(request.options.load);
  for (const std::string& library : request.options.plugins) load_plugins(library);
  const Workload workload = prepare(request);
  report_layers(request, program_of(workload));
  if (request.skips_inference)
    return inform("Skipped inference phase since --skipInference is added.");

  BoundRun run(load_executable(workload), workload, context_options(request.options));
  const Load load = send_queries(run, workload, request.options);
  report_times(request, load, workload.device);
  report_outputs(request, run);
  report_profile(request, run,
                 std::min(length(load.queries) / request.options.load.streams,
                          std::max(kMostProfiledRuns, request.options.load.iterations)));
}

}  // namespace

void trtexec(const std::vector<std::string>& arguments) {
  const auto announce = [&](std::string_view state) {
    say("&&&& {} Taut.trtexec [Taut v{}] # trtexec {}", state, version(),
        plain_text(join(arguments, " ")));
    std::fflush(stdout);
  };
  try {
    Flags flags(arguments);
    if (flags.is_on("help")) return say("{}", kTrtexecHelp);
    if (flags.is_on("verbose")) show_log_from(Severity::verbose);
    announce("RUNNING");
    carry_out(read_trtexec_flags(flags));
  } catch (...) {
    announce("FAILED");
    throw;
  }
  announce("PASSED");
}

}  // namespace taut::tools

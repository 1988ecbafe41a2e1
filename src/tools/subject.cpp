#include "tools/subject.h"

#include "api/network_state.h"
#include "api/preview.h"
#include "base/input_file.h"
#include "base/log.h"
#include "plan/access.h"
#include "runtime/executable.h"
#include "tools/calibration_files.h"
#include "tools/console.h"
#include "tools/port_types.h"
#include "tools/tensor_files.h"

namespace taut::tools {
namespace {

/// The options may repeat what a plan was built with, but cannot change it.
void expect_same_options(const Plan& plan, const BuildOptions& options,
                         const BuilderConfig& config) {
  const auto is_other_float = [&](const TensorInfo& port) {
    return is_real(port.type) && config.io_type && port.type != config.io_type;
  };
  if ((!options.precision.empty() && config.precision != plan.precision()) ||
      !config.precision_overrides.empty() || config.weight_type ||
      !options.calibration.data.empty() || !config.calibration.cache.empty() ||
      config.calibration.max_error ||
      std::ranges::any_of(concatenated(plan.inputs(), plan.outputs()), is_other_float)) {
    fail(ErrorCode::invalid_argument,
         "the plan was built in {}, and its types cannot change; build again from the model",
         plan.precision());
  }
  if ((!config.states.empty() && !std::ranges::is_permutation(config.states, plan.states())) ||
      (config.refittable && !PlanAccess::contents(plan).refitting)) {
    fail(ErrorCode::invalid_argument,
         "a plan cannot gain states or become refittable; build again from the model");
  }
  if (options.ranks > 0 && options.ranks != plan.ranks())
    fail(ErrorCode::invalid_argument, "a plan's ranks cannot change; build again from the model");
  if (const Marks& marks = options.marks; config.zero_padded_outputs || marks.marks_all ||
                                          !marks.marked.empty() || !marks.unmarked.empty())
    fail(ErrorCode::invalid_argument, "a plan's outputs cannot change; build again from the model");
}

void apply(const Marks& marks, Network& network) {
  if (!marks.marked.empty()) network.set_outputs(marks.marked);
  if (marks.marks_all) network.mark_all_outputs();
  for (const std::string& name : marks.unmarked) network.unmark_output(name);
}

/// They have the optimum shape, which --shape can choose within a plan's range too.
NamedTensors random_inputs(const Workload& workload, const Options& options) {
  const plan::Program program = program_of(workload);
  const plan::Contents& contents = PlanAccess::contents(workload.plan);
  Profile asked = make_config(options.build).profiles[0];
  for (const auto& entry : asked) {
    runtime::expect_not_folded(contents.folded_inputs, entry.first);
    if (std::ranges::count(program.inputs, entry.first, &plan::Port::name) == 0)
      fail(ErrorCode::invalid_argument, "the plan has no input {}", quote(entry.first));
  }
  if (workload.profile && !contents.profiles.empty())
    asked.merge(Profile(contents.profiles[*workload.profile]));
  NamedTensors inputs;
  for (const plan::Port& port : program.inputs) {
    const Shape shape =
        asked.contains(port.name) ? asked.at(port.name).opt : transformed(port.type.shape, optimum);
    const auto preset = contents.defaults.find(port.name);
    if (preset != contents.defaults.end() && preset->second.shape() == shape) continue;
    const auto seed = options.inputs.seed + static_cast<unsigned>(inputs.size());
    inputs[port.name] = random_tensor(port.type.element, shape, seed);
  }
  return inputs;
}

}  // namespace

bool is_plan_file(const std::string& path) {
  const SharedBytes file = InputFile(path).read_start();
  const bool starts_as_onnx = file.view.starts_with('\x08');
  return file.view.starts_with(kPlanMagic) || (path.ends_with(".taut") && !starts_as_onnx);
}

std::string device_title(Device device) {
  return format("{} ({})", query_device(device).name, device);
}

Subject::Subject(const Options& options)
    : options_(options.build), config_(make_config(options.build)) {
  if (is_plan_file(options.file)) {
    expect_same_options(plan_.emplace(Plan::load(options.file)), options_, config_);
  } else {
    apply(options_.marks, network_.emplace(parse_onnx(options.file)));
    if (options_.ranks > 0) network_->set_ranks(options_.ranks);
  }
  if (!options_.targets.empty()) return;
  device_ = Device::parse(options_.device);
  log(options_.device == "auto" ? Severity::info : Severity::verbose, "using {}",
      device_title(device_));
}

std::vector<TensorInfo> Subject::inputs() const {
  if (network_) return network_->inputs();
  const plan::Contents& contents = PlanAccess::contents(*plan_);
  std::vector<TensorInfo> required = contents.inputs;
  std::erase_if(required, [&](const TensorInfo& x) { return contents.defaults.contains(x.name); });
  return required;
}

std::vector<TensorInfo> Subject::optional_inputs() const {
  if (network_) return network_->optional_inputs();
  return concatenated(plan_->optional_inputs(), PlanAccess::contents(*plan_).folded_inputs);
}

NamedTensors Subject::read_inputs(const InputOptions& options) const {
  return tools::read_inputs(options, inputs(), optional_inputs());
}

NamedTensors Subject::inputs_among(const NamedTensors& given) const {
  return inputs_for(inputs(), optional_inputs(), given);
}

void Subject::set_shapes(const std::vector<std::string>& shapes) {
  options_.shapes = shapes;
  config_ = make_config(options_);
}

void Subject::set_options(const BuildOptions& options) {
  options_ = options;
  config_ = make_config(options_);
}

void Subject::refit(const std::string& model) {
  if (!plan_) fail(ErrorCode::invalid_argument, "only a plan can be refitted, and not a model");
  plan_ = refit_from_model(*plan_, model);
}

Plan Subject::plan(const NamedTensors& examples, bool uses_values) const {
  ProgressBar bar;
  BuilderConfig config = config_;
  config.progress = [&](const Progress& progress) {
    bar.show(progress);
    return true;
  };
  if (network_) {
    std::vector<NamedTensors> batches;
    if (!options_.calibration.data.empty()) {
      batches = read_batches(options_.calibration.data, inputs(), optional_inputs());
    } else if (uses_values && !examples.empty() && config.precision == Precision::fp16 &&
               NetworkAccess::model(*network_).ranks <= 1) {
      batches = {inputs_among(examples)};
    }
    if (!batches.empty()) {
      config.calibration.next_batch = [&batches, next = 0]() mutable {
        return next < length(batches) ? std::optional(std::move(batches[next++])) : std::nullopt;
      };
    }
    for (const auto& [name, tensor] : examples) {
      for (Profile& profile : config.profiles)
        profile.emplace(name, range_with(tensor.shape(), batches, name));
    }
    if (config.profiles[0].empty()) config.profiles.clear();
    if (options_.is_preview) return preview_plan(*network_, config);
    return Builder(device_).build(*network_, config);
  }
  if (options_.is_preview) return preview_plan(*plan_, config);
  if (config.targets.empty()) {
    const bool has_code =
        find_target(PlanAccess::contents(*plan_), runtime::backend_for(device_)) != nullptr;
    if (has_code && options_.effort.empty() && !config.workspace_limit) return *plan_;
    if (!has_code)
      log(Severity::info, "the plan has no code for {}, so that is built from its portable form",
          device_title(device_));
  }
  return Builder(device_).retarget(*plan_, config);
}

Workload prepare_workload(const Options& options) {
  const Stopwatch stopwatch;
  const Subject subject(options);
  const double opening_seconds = stopwatch.seconds();
  Workload workload = prepare_workload(subject, subject.read_inputs(options.inputs), options);
  workload.build_seconds += opening_seconds;
  return workload;
}

Workload prepare_workload(const Subject& subject, NamedTensors inputs, const Options& options) {
  const Stopwatch building;
  const Plan plan = subject.plan(inputs, options.calibrates_on_inputs);
  Workload workload{subject.device(),     plan,
                    std::move(inputs),    building.seconds(),
                    options.used_profile, {.weight_budget = options.weight_budget}};
  if (const int count = std::max(length(plan.profiles()), 1); workload.profile >= count) {
    fail(ErrorCode::invalid_argument, "there is no profile {}: the plan has {}", *workload.profile,
         count);
  }
  if (workload.inputs.empty()) workload.inputs = random_inputs(workload, options);
  const plan::Contents& contents = PlanAccess::contents(plan);
  for (const auto& entry : workload.inputs)
    runtime::expect_not_folded(contents.folded_inputs, entry.first);
  workload.inputs.insert(contents.defaults.begin(), contents.defaults.end());
  convert_inputs(workload.inputs, plan.inputs());
  return workload;
}

plan::Program program_of(const Workload& workload) {
  return from_bytes<plan::Program>(
      find_target(PlanAccess::contents(workload.plan), runtime::backend_for(workload.device))
          ->program);
}

ContextOptions context_options(const Options& options) {
  return {.threads = options.build.threads,
          .cuda_graphs = !options.no_cuda_graphs,
          .nvtx = options.nvtx};
}

Context create_context(const Workload& workload, const Options& options) {
  Context context = Engine(workload.plan, workload.device, workload.engine)
                        .create_context(context_options(options));
  if (workload.plan.ranks() > 1) context.set_communicator(Communicator::world(workload.device));
  context.set_profile(workload.profile);
  return context;
}

NamedTensors run_once(const Workload& workload, const Options& options, const Watcher& watcher,
                      const std::vector<std::string>& watched) {
  Context context = create_context(workload, options);
  if (watcher) context.set_watcher(watcher, watched);
  return context.run({workload.inputs.begin(), workload.inputs.end()});
}

}  // namespace taut::tools

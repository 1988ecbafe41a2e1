#include "tools/subject.h"

#include <charconv>
#include <cstdlib>

#include "base/log.h"
#include "plan/access.h"
#include "runtime/executable.h"
#include "tools/calibration_files.h"
#include "tools/console.h"
#include "tools/tensor_files.h"

namespace taut::tools {
namespace {

Precision parse_precision(const std::string& text) {
  for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::fp16,
                                    Precision::bf16, Precision::int8, Precision::fp8}) {
    if (text == to_string(precision)) return precision;
  }
  fail(ErrorCode::invalid_argument,
       "precision {} is not available; use fp32, tf32, fp16, bf16, int8 or fp8", quote(text));
}

DataType parse_io_type(const std::string& text) {
  if (text == "fp16") return DataType::float16;
  if (text == "bf16") return DataType::bfloat16;
  if (text != "fp32")
    fail(ErrorCode::invalid_argument, "--io-precision is {}; use fp16, bf16 or fp32", quote(text));
  return DataType::float32;
}

DataType parse_weight_type(const std::string& text) {
  if (text != "int8" && text != "int4")
    fail(ErrorCode::invalid_argument, "--weights is {}; use int8 or int4", quote(text));
  return text == "int8" ? DataType::int8 : DataType::int4;
}

std::optional<Shape> parse_shape(std::string_view text) {
  Shape shape;
  if (text == "scalar") return shape;
  for (const char* at = text.data();; ++at) {
    const auto result = std::from_chars(at, text.data() + text.size(), shape.emplace_back());
    at = result.ptr;
    if (result.ec != std::errc() || shape.back() < 0) return std::nullopt;
    if (at == text.data() + text.size()) return shape;
    if (!contains(std::string_view("xX,"), *at)) return std::nullopt;
  }
}

std::pair<std::string, ShapeRange> parse_range(std::string_view argument) {
  const std::size_t equals = argument.rfind('=');
  std::vector<std::optional<Shape>> shapes;
  for (std::size_t at = equals + 1; equals != std::string_view::npos && at <= argument.size();) {
    const std::size_t end = std::min(argument.find("..", at), argument.size());
    shapes.push_back(parse_shape(argument.substr(at, end - at)));
    at = end + 2;
  }
  if ((shapes.size() != 1 && shapes.size() != 3) || contains(shapes, std::nullopt)) {
    fail(ErrorCode::invalid_argument,
         "--shape {} must look like NAME=1x3x224x224 or NAME=1x1..8x128..32x512", quote(argument));
  }
  return {std::string(argument.substr(0, equals)),
          {*shapes.front(), *shapes[shapes.size() / 2], *shapes.back()}};
}

std::string default_timing_cache() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  if (cache != nullptr && *cache != '\0') return format("{}/taut", cache);
  return home != nullptr ? format("{}/.cache/taut", home) : "";
}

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
}

}  // namespace

BuilderConfig make_config(const BuildOptions& options) {
  BuilderConfig config{.target = options.target,
                       .vendor_libraries = !options.no_vendor_libraries,
                       .hopper_kernels = !options.no_hopper_kernels,
                       .threads = options.threads};
  if (!options.precision.empty()) config.precision = parse_precision(options.precision);
  if (!options.io_precision.empty()) config.io_type = parse_io_type(options.io_precision);
  if (!options.weights.empty()) config.weight_type = parse_weight_type(options.weights);
  config.calibration = make_calibration(options.calibration);
  if (!options.no_timing_cache)
    config.timing_cache =
        options.timing_cache.empty() ? default_timing_cache() : options.timing_cache;
  for (const std::string& argument : options.node_precisions) {
    const std::size_t equals = argument.rfind('=');
    if (equals == std::string::npos)
      fail(ErrorCode::invalid_argument, "--node-precision {} must look like '/encoder/*=fp32'",
           quote(argument));
    config.precision_overrides.push_back(
        {argument.substr(0, equals), parse_precision(argument.substr(equals + 1))});
  }
  Profile& profile = config.profiles.emplace_back();
  for (const std::string& argument : options.shapes) {
    const auto range = parse_range(argument);
    if (!profile.insert(range).second)
      fail(ErrorCode::invalid_argument, "--shape is given twice for {}", quote(range.first));
  }
  return config;
}

bool is_plan_file(const std::string& path) {
  return map_file(path).view.starts_with(kPlanMagic) || path.ends_with(".taut");
}

std::string device_title(Device device) {
  return format("{} ({})", query_device(device).name, device);
}

Subject::Subject(const Options& options)
    : options_(options.build), config_(make_config(options.build)) {
  if (is_plan_file(options.file)) {
    expect_same_options(plan_.emplace(Plan::load(options.file)), options_, config_);
  } else {
    network_ = parse_onnx(options.file);
  }
  if (!options_.target.empty()) return;
  device_ = Device::parse(options_.device);
  log(options_.device == "auto" ? Severity::info : Severity::verbose, "using {}",
      device_title(device_));
}

Plan Subject::plan(const NamedTensors& examples) const {
  ProgressBar bar;
  BuilderConfig config = config_;
  config.progress = [&](const Progress& progress) {
    bar.show(progress);
    return true;
  };
  if (network_) {
    std::vector<NamedTensors> batches;
    if (!options_.calibration.data.empty()) {
      batches = read_batches(options_.calibration.data, network_->inputs());
      config.calibration.next_batch = [&batches, next = 0]() mutable {
        return next < length(batches) ? std::optional(std::move(batches[next++])) : std::nullopt;
      };
    }
    for (const auto& [name, tensor] : examples)
      config.profiles[0].emplace(name, range_with(tensor.shape(), batches, name));
    if (config.profiles[0].empty()) config.profiles.clear();
    return Builder(device_).build(*network_, config);
  }
  if (config.target.empty()) {
    if (find_target(PlanAccess::contents(*plan_), runtime::backend_for(device_)) != nullptr)
      return *plan_;
    log(Severity::info, "the plan has no code for {}, so that is built from its portable form",
        device_title(device_));
  }
  return Builder(device_).retarget(*plan_, config);
}

Workload prepare_workload(const Options& options) {
  const Stopwatch stopwatch;
  const Subject subject(options);
  const double opening_seconds = stopwatch.seconds();
  NamedTensors inputs = read_inputs(options.inputs, subject.inputs());
  const Stopwatch building;
  const Plan plan = subject.plan(inputs);
  Workload workload{subject.device(), plan, std::move(inputs),
                    opening_seconds + building.seconds()};

  if (workload.inputs.empty()) {
    // Random inputs have the optimum shape, which --shape can choose within a plan's range too.
    const Profile asked = make_config(options.build).profiles[0];
    const auto program = from_bytes<plan::Program>(
        find_target(PlanAccess::contents(plan), runtime::backend_for(workload.device))->program);
    for (const auto& entry : asked) {
      if (std::ranges::count(program.inputs, entry.first, &plan::Port::name) == 0)
        fail(ErrorCode::invalid_argument, "the plan has no input {}", quote(entry.first));
    }
    for (const plan::Port& port : program.inputs) {
      const Shape shape = asked.contains(port.name) ? asked.at(port.name).opt
                                                    : transformed(port.type.shape, optimum);
      const auto seed = options.inputs.seed + static_cast<unsigned>(workload.inputs.size());
      workload.inputs[port.name] = random_tensor(port.type.element, shape, seed);
    }
  }
  convert_inputs(workload.inputs, plan.inputs());
  return workload;
}

}  // namespace taut::tools

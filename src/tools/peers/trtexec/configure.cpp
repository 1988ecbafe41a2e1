#include "tools/peers/trtexec/configure.h"

#include <filesystem>

#include "api/network_state.h"
#include "base/json.h"
#include "base/log.h"
#include "tools/peers/trtexec/io_formats.h"
#include "tools/peers/trtexec/layer_precisions.h"

namespace taut::tools {
namespace {

Profile read_profile(const ProfileShapes& typed, const NamedShapes& run_shapes,
                     const std::vector<TensorInfo>& inputs) {
  const NamedShapes min = parse_shapes(typed.min, "minShapes", inputs);
  const NamedShapes opt = parse_shapes(typed.opt, "optShapes", inputs);
  const NamedShapes max = parse_shapes(typed.max, "maxShapes", inputs);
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

/// Without a cache, trtexec would make scales up, and time a network that gives wrong answers.
void choose_8_bits(const BuildRequest& request, const Network& network, BuildOptions& options) {
  const std::string& path = request.calibration_cache;
  if (is_quantized_model(network)) {
    if (!path.empty()) log(Severity::info, "--calib has no effect: the model has its own scales");
    return;
  }
  if (path.empty()) {
    return log(Severity::info,
               "the model is not quantized, so nothing runs in 8 bits; `taut build --calibrate` "
               "does that");
  }
  std::error_code ignored;
  const bool exists = std::filesystem::exists(path, ignored);
  const Json cache = exists ? Json::parse(read_file(path).view, nullptr, false) : Json();
  const auto has = [&](const char* key, const Json& value) {
    return cache.contains(key) && cache[key] == value;
  };
  if (!has("precision", "int8") && !has("precision", "fp8")) {
    fail(ErrorCode::invalid_argument,
         "--calib names {}, which {}; make one with `taut build --precision int8 --calibrate DATA "
         "--calibration-cache FILE`",
         quote(path), exists ? "is not one of Taut's calibration caches" : "does not exist");
  }
  options.precision = cache["precision"].get<std::string>();
  if (!(options.precision == "int8" ? request.permits_int8 : request.permits_fp8)) {
    fail(ErrorCode::invalid_argument, "--calib names {0}, which was made for {1}; give --{1}",
         quote(path), options.precision);
  }
  options.calibration.cache = path;
  options.calibration.no_smoothing = has("smoothing", false);
}

/// Only an output is sure to outlive fusion. Returns how many outputs that adds.
int mark_debug_tensors(const std::vector<std::string>& names, Network& network) {
  const onnx::Model& model = NetworkAccess::model(network);
  auto outputs = transformed(model.outputs, [](const onnx::Output& output) { return output.name; });
  const int own_count = length(outputs);
  for (const std::string& name : names) {
    if (std::ranges::count(model.inputs, name, &onnx::Input::name) == 0) find_or_add(outputs, name);
  }
  if (length(outputs) == own_count) return 0;
  with_place([] { return "--markDebug"; }, [&] { network.set_outputs(outputs); });
  log(Severity::info, "the tensors of --markDebug become further outputs of the engine");
  return length(outputs) - own_count;
}

}  // namespace

BuildOptions configure_build(const BuildRequest& request, const NamedShapes& run_shapes,
                             Network& network, BuildOptions options) {
  for (int number = 0; number < length(request.profiles); ++number) {
    const Profile profile = read_profile(request.profiles[number], run_shapes, network.inputs());
    options.shapes = concatenated(std::move(options.shapes), shape_arguments(profile, number));
  }
  if (request.permits_int8 || request.permits_fp8) choose_8_bits(request, network, options);
  apply_io_formats(request, mark_debug_tensors(request.debug_tensors, network), network, options);
  options.node_precisions = node_precisions(request, network, options);
  return options;
}

}  // namespace taut::tools

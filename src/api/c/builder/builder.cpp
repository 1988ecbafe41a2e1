// Building and refitting.
#include <array>

#include "api/c/boundary.h"
#include "api/c/builder/network.h"

using namespace taut;
using namespace taut::c;

namespace {

Precision precision_of(TautPrecision given) { return choice(given, Precision::fp8, "a precision"); }

std::vector<Profile> profiles_of(const std::vector<TautShapeRange>& ranges) {
  std::map<std::size_t, Profile> numbered;
  for (const TautShapeRange& range : ranges) {
    const auto shape = [&](const int64_t* first) {
      return list_of(first, range.rank, "a shape of a range");
    };
    const std::string input = text(range.input, "a range's input");
    const ShapeRange shapes{shape(range.min), shape(range.opt), shape(range.max)};
    if (!numbered[range.profile].emplace(input, shapes).second)
      fail(ErrorCode::invalid_argument, "profile {} has {} twice", range.profile, quote(input));
  }
  if (!numbered.empty() && numbered.rbegin()->first >= numbered.size())
    fail(ErrorCode::invalid_argument, "profiles must be numbered from 0, without gaps");
  return transformed(numbered, [](const auto& entry) { return entry.second; });
}

Calibration calibration_of(const TautCalibration& given) {
  Calibration calibration{
      .method = choice(given.method, CalibrationMethod::entropy, "a calibration method"),
      .smoothing = given.no_smoothing == 0,
      .cache = text_or_empty(given.cache)};
  if (given.percentile != 0) calibration.percentile = given.percentile;
  if (given.max_error != 0) calibration.max_error = given.max_error;
  if (given.next_batch == nullptr) return calibration;
  calibration.next_batch = [given]() -> std::optional<Calibration::Batch> {
    const TautTensor* tensors = nullptr;
    const int64_t count = given.next_batch(given.user, &tensors);
    if (count < 0)
      fail(ErrorCode::cancelled, "the source of calibration batches cancelled the build");
    return count == 0 ? std::nullopt : std::optional(by_name(tensors, count, copy_of));
  };
  return calibration;
}

BuilderConfig config_of(const TautBuilderConfig* callers) {
  constexpr std::array kEfforts{Effort::normal, Effort::quick, Effort::thorough};
  const TautBuilderConfig given = read_or_default(callers, "the config");
  BuilderConfig config{
      .precision = precision_of(given.precision),
      .profiles = profiles_of(read_all(given.ranges, given.range_count, "a TautShapeRange")),
      .timing_cache = text_or_empty(given.timing_cache),
      .targets = texts_of(given.targets, given.target_count, "a target"),
      .vendor_libraries = given.no_vendor_libraries == 0,
      .hopper_kernels = given.no_hopper_kernels == 0,
      .threads = given.threads,
      .calibration = calibration_of(read_or_default(given.calibration, "the calibration")),
      .effort = kEfforts[choice(given.effort, TAUT_EFFORT_THOROUGH, "an effort")],
      .refittable = given.refittable != 0,
      .zero_padded_outputs = given.zero_padded_outputs != 0};
  if (given.io_type != 0) config.io_type = type_of(given.io_type);
  if (given.weight_type != 0) config.weight_type = type_of(given.weight_type);
  if (given.workspace_limit != nullptr) config.workspace_limit = *given.workspace_limit;
  if (given.progress != nullptr) {
    config.progress = [given](const Progress& progress) {
      const std::string phase(progress.phase);
      return given.progress(given.user, phase.c_str(), progress.done, progress.total) != 0;
    };
  }
  for (const TautPrecisionOverride& one : read_all(
           given.precision_overrides, given.precision_override_count, "a TautPrecisionOverride")) {
    config.precision_overrides.push_back(
        {text(one.nodes, "an override's nodes"), precision_of(one.precision)});
  }
  for (const TautState& state : read_all(given.states, given.state_count, "a TautState")) {
    config.states.push_back(
        {text(state.input, "a state's input"), text(state.output, "a state's output")});
  }
  return config;
}

const Plan& of(const TautPlan* plan) { return needed(plan, "the plan").plan; }

}  // namespace

TautStatus taut_build(TautDevice device, const TautNetwork* network,
                      const TautBuilderConfig* config, TautPlan** plan) {
  return giving(plan, [&] {
    return new TautPlan{Builder(device_of(device)).build(of(network), config_of(config))};
  });
}

TautStatus taut_retarget(TautDevice device, const TautPlan* plan, const TautBuilderConfig* config,
                         TautPlan** retargeted) {
  return giving(retargeted, [&] {
    return new TautPlan{Builder(device_of(device)).retarget(of(plan), config_of(config))};
  });
}

TautStatus taut_merge_timing_cache(const char* from, const char* into, int32_t* copied) {
  return giving(copied, [&] { return merge_timing_cache(text(from, "from"), text(into, "into")); });
}

TautStatus taut_plan_refit(const TautPlan* plan, const TautTensor* weights, size_t weight_count,
                           TautPlan** refitted) {
  return giving(refitted, [&] {
    return new TautPlan{refit(of(plan), by_name(weights, weight_count, copy_of))};
  });
}

TautStatus taut_plan_refit_from(const TautPlan* plan, const TautNetwork* network,
                                TautPlan** refitted) {
  return giving(refitted, [&] { return new TautPlan{refit(of(plan), of(network))}; });
}

TautStatus taut_plan_strip_weights(const TautPlan* plan, TautPlan** stripped) {
  return giving(stripped, [&] { return new TautPlan{strip_weights(of(plan))}; });
}

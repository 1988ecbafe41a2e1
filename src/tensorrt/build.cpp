#include "tensorrt/build.h"

#include <taut/refit.h>
#include <taut/runtime.h>

#include "api/network_state.h"
#include "base/log.h"
#include "base/scratch_folder.h"
#include "builder/tuning/timing_cache.h"

namespace taut::tensorrt {
namespace {

using Flag = nvinfer1::BuilderFlag;

bool is_quantized(const onnx::Subgraph& graph) {
  return std::ranges::any_of(graph.nodes, [](const onnx::Node& node) {
    return node.type.ends_with("DequantizeLinear") ||
           std::ranges::any_of(node.graphs, [](const auto& x) { return is_quantized(*x.second); });
  });
}

Precision choose_precision(const onnx::Model& model, const Settings& settings) {
  const auto has = [&](Flag flag) { return has_flag(settings.flags, flag); };
  if (settings.is_strongly_typed && (has(Flag::kFP16) || has(Flag::kBF16) || has(Flag::kINT8))) {
    fail(ErrorCode::invalid_argument,
         "a strongly typed network takes none of the builder flags FP16, BF16 and INT8");
  }
  if (has(Flag::kINT8) && !is_quantized(model)) {
    if (settings.calibrator) return Precision::int8;
    log(Severity::warning,
        "nothing runs in 8 bits: that needs a calibrator or Q/DQ nodes, and dynamic ranges are not "
        "used");
  }
  if (has(Flag::kFP16)) return Precision::fp16;
  if (has(Flag::kBF16)) return Precision::bf16;
  return has(Flag::kTF32) ? Precision::tf32 : Precision::fp32;
}

/// TensorRT's programs size their buffers from the profiles, so each must cover every input.
void expect_whole_profiles(const Network& network, const std::vector<Profile>& profiles) {
  for (const TensorInfo& input : network.inputs()) {
    if (!contains(input.shape, -1)) continue;
    for (int i = 0; i < std::max(length(profiles), 1); ++i) {
      if (i < length(profiles) && profiles[i].contains(input.name)) continue;
      fail(ErrorCode::invalid_argument, "input {} has a dynamic shape, but {}", quote(input.name),
           profiles.empty() ? "the config has no optimization profile"
                            : format("optimization profile {} does not cover it", i));
    }
  }
}

std::string without_wildcards(std::string_view name) {
  std::string pattern;
  for (const char letter : name) {
    if (contains(std::string_view("*?[\\"), letter)) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

/// Only what asks for more than the plan's precision becomes an override. Taut's overrides also
/// force 16 bits with no overflow check, which TensorRT's programs do not mean to ask for.
std::vector<PrecisionOverride> find_overrides(const onnx::Model& model, const Settings& settings,
                                              Precision precision) {
  if (settings.layer_precisions.empty() || !plan::half_type(precision)) return {};
  std::set<std::string> computing;  // the others have been folded away
  const auto graph = onnx::Importer(model, settings.profiles).finish();
  for_each_graph(*graph, [&](const ir::Graph& part) {
    for (const auto& node : part.nodes())
      computing.insert(node->origins.begin(), node->origins.end());
  });
  std::set<std::string> calls;
  for (const onnx::Node& node : model.nodes) {
    if (model.functions.contains(node.full_type())) calls.insert(node.name);
  }
  std::vector<PrecisionOverride> overrides;
  for (const auto& [name, type] : settings.layer_precisions) {
    const bool is_own = type == plan::half_type(precision);
    if (!is_real(type) || (is_own && precision != Precision::int8)) continue;
    const Precision wanted = is_own ? Precision::fp16 : Precision::fp32;
    if (computing.contains(name)) overrides.push_back({without_wildcards(name), wanted});
    const auto inner = computing.lower_bound(name + "/");
    if (calls.contains(name) && inner != computing.end() && inner->starts_with(name + "/"))
      overrides.push_back({without_wildcards(name) + "/*", wanted});
  }
  return overrides;
}

/// Turns reports of how far a phase is into the start, the steps and the end of that phase.
class PhaseReporter {
 public:
  explicit PhaseReporter(const ProgressMonitor& monitor) : monitor_(monitor) {}

  bool report(const Progress& progress) {
    if (progress.phase != phase_ || progress.total != total_ || progress.done < done_) {
      finish();
      if (progress.total == 0) return true;
      phase_ = progress.phase;
      total_ = progress.total;
      done_ = 0;
      monitor_.start(phase_, total_);
    }
    while (done_ < progress.done) {
      if (!monitor_.complete(phase_, done_++)) return false;
    }
    return true;
  }

  void finish() {
    if (!phase_.empty()) monitor_.finish(std::exchange(phase_, ""));
  }

 private:
  const ProgressMonitor& monitor_;
  std::string phase_;
  int64_t done_ = 0, total_ = 0;
};

Plan build_with_monitor(const Network& network, BuilderConfig config, const Settings& settings,
                        Device device) {
  if (!settings.monitor) return Builder(device).build(network, config);
  PhaseReporter reporter(*settings.monitor);
  config.progress = [&](const Progress& progress) { return reporter.report(progress); };
  try {
    Plan plan = Builder(device).build(network, config);
    reporter.finish();
    return plan;
  } catch (const Error&) {
    reporter.finish();
    throw;
  }
}

Plan build_with_cache(const Network& network, BuilderConfig config, const Settings& settings,
                      Device device) {
  if (has_flag(settings.flags, Flag::kDISABLE_TIMING_CACHE))
    return build_with_monitor(network, config, settings, device);
  if (settings.timing_cache == nullptr || settings.timing_cache->is_foreign()) {
    config.timing_cache = builder::default_timing_cache();
    return build_with_monitor(network, config, settings, device);
  }
  const ScratchFolder folder;
  config.timing_cache = folder.path();
  settings.timing_cache->write_to(folder.path());
  Plan plan = build_with_monitor(network, config, settings, device);
  settings.timing_cache->read_from(folder.path());
  return plan;
}

}  // namespace

Plan build(const Network& network, const Settings& settings, Device device) {
  const auto has = [&](Flag flag) { return has_flag(settings.flags, flag); };
  check_flags(settings.flags);
  if (settings.wants_dla && !has(Flag::kGPU_FALLBACK))
    fail(ErrorCode::unsupported, "Taut has no DLA; set the builder flag GPU_FALLBACK");
  if (settings.wants_dla) log(Severity::warning, "Taut has no DLA, so no layer runs on one");
  expect_whole_profiles(network, settings.profiles);
  log(Severity::info, "Taut {} builds for {} ({})", version(), query_device(device).name, device);

  const onnx::Model& model = NetworkAccess::model(network);
  const int level = settings.optimization_level;
  BuilderConfig config{
      .precision = choose_precision(model, settings),
      .profiles = settings.profiles,
      .effort = level < 1 ? Effort::quick : (level < 4 ? Effort::normal : Effort::thorough),
      .workspace_limit = settings.workspace_limit,
      .refittable = has(Flag::kREFIT) || has(Flag::kREFIT_IDENTICAL) ||
                    has(Flag::kREFIT_INDIVIDUAL) || has(Flag::kSTRIP_PLAN)};
  config.precision_overrides = find_overrides(model, settings, config.precision);

  std::optional<CalibrationSource> source;
  if (config.precision == Precision::int8 && settings.calibrator) {
    const Profile first = settings.profiles.empty() ? Profile() : settings.profiles[0];
    source.emplace(*settings.calibrator, network.inputs(),
                   settings.calibration_profile.value_or(first), device);
    config.calibration = source->calibration();
  }
  const Plan plan = build_with_cache(network, config, settings, device);
  if (source) source->save();
  return has(Flag::kSTRIP_PLAN) ? strip_weights(plan) : plan;
}

}  // namespace taut::tensorrt

#include <taut/builder.h>

#include "api/network_state.h"
#include "api/optional_inputs.h"
#include "api/preview.h"
#include "builder/pipeline.h"
#include "builder/refit.h"
#include "builder/tuning/timing_cache.h"
#include "calibration/calibrate.h"
#include "calibration/half_ranges.h"
#include "onnx/import/weights.h"
#include "plan/access.h"
#include "runtime/widener.h"

namespace taut {
namespace {

// Loading this library is what lets the runtime widen a plan.
[[maybe_unused]] const bool can_widen = runtime::Widener::enable(builder::make_widened_target);

void check(const BuilderConfig& config) {
  // These throw on a value that is none of the enumerators.
  to_string(config.precision);
  to_string(config.effort);
  if (config.workspace_limit.value_or(0) < 0)
    fail(ErrorCode::invalid_argument, "the workspace limit cannot be {}", *config.workspace_limit);
  if (config.threads < 0)
    fail(ErrorCode::invalid_argument, "kernels cannot be timed with {} threads", config.threads);
  if (config.io_type && !is_real(*config.io_type)) {
    fail(ErrorCode::invalid_argument, "io_type must be a floating-point type, but is {}",
         *config.io_type);
  }
}

/// Copies, since the builder tells weights apart by their addresses.
std::map<std::string, Tensor> refittable_weights(const onnx::Model& model) {
  auto weights = onnx::replaceable_weights(model);
  for (auto& entry : weights) entry.second = builder::copy_of(entry.second);
  return weights;
}

/// Scales follow from the weights in ways that no recipe records.
void expect_unquantized(ir::Graph& graph, const BuilderConfig& config) {
  bool is_quantized = builder::is_8_bit(config.precision) || config.weight_type;
  for_each_graph(graph, [&](const ir::Graph& part) {
    for (const auto& node : part.nodes()) {
      is_quantized =
          is_quantized ||
          ir::is_any<ir::op::Quantize, ir::op::Dequantize, ir::op::Unpack>(node->result());
    }
  });
  if (is_quantized) fail(ErrorCode::unsupported, "a quantized plan cannot be refittable");
}

void note_what_is_fixed(plan::Refitting& refitting, const onnx::Model& model,
                        const std::map<std::string, Tensor>& weights) {
  for (const auto& [name, tensor] : model.constants) {
    if (!weights.contains(name))
      refitting.sources.push_back({name, -1, onnx::tensor_digest(tensor)});
  }
  std::ranges::sort(refitting.sources, {}, &plan::NamedConstant::name);
  refitting.layers = onnx::layers_digest(model);
}

std::unique_ptr<ir::Graph> import_graph(const onnx::Model& model, const BuilderConfig& config,
                                        const std::map<std::string, Tensor>& weights,
                                        plan::SqueezedAxes& squeezed) {
  onnx::Importer importer(model, config.profiles, weights, /*may_branch=*/config.states.empty());
  squeezed = importer.squeezed_axes();
  for (const State& state : config.states) {
    if (!squeezed.contains(state.output)) continue;
    fail(ErrorCode::invalid_argument,
         "output {} cannot be a state, since its rank depends on which sizes are 1; give shapes "
         "that settle that",
         quote(state.output));
  }
  return importer.finish();
}

BuilderConfig with_defaults(BuilderConfig config, const OptionalInputs& optional) {
  if (!config.calibration.next_batch) return config;
  config.calibration.next_batch = [&optional, next = config.calibration.next_batch] {
    const std::optional<Calibration::Batch> batch = next();
    return batch ? std::optional(optional.completed(*batch)) : std::nullopt;
  };
  return config;
}

/// A plan with no targets yet.
plan::Contents portable_form(const Network& network, Device device, const BuilderConfig& config,
                             builder::ProgressReporter& progress) {
  check(config);
  calibration::check_options(config);
  builder::check_targets(device, config);  // fails before any work is done
  progress.begin("importing", 1);
  const onnx::Model& model = NetworkAccess::model(network);
  if (model.ranks > 1 && config.calibration.next_batch) {
    fail(ErrorCode::unsupported,
         "a network for several ranks cannot be calibrated; quantize its layers yourself, or pack "
         "its weights");
  }
  const OptionalInputs optional(model, config);
  auto weights = config.refittable ? refittable_weights(model) : std::map<std::string, Tensor>();
  std::erase_if(weights, [&](const auto& entry) { return optional.is_kept(entry.first); });
  plan::SqueezedAxes squeezed;
  auto graph = import_graph(model, config, weights, squeezed);
  if (config.refittable) expect_unquantized(*graph, config);
  progress.advance();

  std::vector<std::string> narrowed;
  if (config.io_type == DataType::float16) narrowed = passes::outputs_wider_than_half(*graph);
  std::vector<std::string> notes;
  const auto calibrate = [&](ir::Graph& optimized) {
    if (builder::is_8_bit(config.precision))
      notes = calibration::calibrate(optimized, device, with_defaults(config, optional), progress);
    if (config.precision == Precision::fp16 && config.calibration.next_batch)
      notes = calibration::keep_observed_wide(optimized, device, with_defaults(config, optional),
                                              progress);
  };
  builder::optimize(*graph, config, progress, calibrate, builder::defers_norms(device, config));
  plan::Contents contents = builder::make_portable(*graph, config, weights);
  if (config.refittable) note_what_is_fixed(*contents.refitting, model, weights);
  contents.notes = std::move(notes);
  contents.ranks = model.ranks;
  contents.squeezed_axes = std::move(squeezed);
  contents.narrowed_outputs = std::move(narrowed);
  optional.record_in(contents);
  return contents;
}

/// A copy that targets can be added to.
plan::Contents portable_form(const Plan& plan, Device device, const BuilderConfig& config) {
  check(config);
  if (config.zero_padded_outputs) {
    fail(ErrorCode::invalid_argument,
         "zero_padded_outputs cannot change a plan's outputs; build again from the model");
  }
  plan::Contents contents = PlanAccess::contents(plan);
  if (contents.is_stripped())
    fail(ErrorCode::invalid_argument, "the plan is stripped of its weights; refit it first");
  builder::check_targets(device, config);
  return contents;
}

}  // namespace

Plan Builder::build(const Network& network, const BuilderConfig& config) const {
  builder::ProgressReporter progress(config.progress);
  plan::Contents contents = portable_form(network, device_, config, progress);
  builder::add_targets(contents, device_, config, progress);
  return PlanAccess::make(std::move(contents));
}

Plan Builder::retarget(const Plan& plan, const BuilderConfig& config) const {
  builder::ProgressReporter progress(config.progress);
  plan::Contents contents = portable_form(plan, device_, config);
  builder::add_targets(contents, device_, config, progress);
  return PlanAccess::make(std::move(contents));
}

Plan preview_plan(const Network& network, const BuilderConfig& config) {
  builder::ProgressReporter progress(config.progress);
  plan::Contents contents = portable_form(network, {}, config, progress);
  builder::preview_targets(contents, config, progress);
  return PlanAccess::make(std::move(contents));
}

Plan preview_plan(const Plan& plan, const BuilderConfig& config) {
  builder::ProgressReporter progress(config.progress);
  plan::Contents contents = portable_form(plan, {}, config);
  builder::preview_targets(contents, config, progress);
  return PlanAccess::make(std::move(contents));
}

int merge_timing_cache(const std::string& from, const std::string& into) {
  return builder::TimingCache(into).merge(from);
}

}  // namespace taut

#include "builder/pipeline.h"

#include <taut/runtime.h>

#include <chrono>

#include "base/log.h"
#include "builder/assemble.h"
#include "builder/chains.h"
#include "builder/cliffs.h"
#include "builder/states.h"
#include "builder/tuning/tuner.h"
#include "ir/text.h"
#include "passes/fusion/fusion.h"
#include "passes/layout/scatter_into_caches.h"
#include "passes/padding/padding.h"
#include "passes/precision/keep_fp32.h"
#include "passes/sizes/device_sizes.h"

namespace taut::builder {
namespace {

struct Pass {
  std::string_view name;
  std::function<void(ir::Graph&)> run;
  bool is_enabled = true;
};

/// A pass as a function of the graph alone.
template <class Function, class... Arguments>
auto with(Function pass, const Arguments&... arguments) {
  return [=](ir::Graph& graph) { pass(graph, arguments...); };
}

void run_pass(const Pass& pass, ir::Graph& graph) {
  if (!pass.is_enabled) return;
  const auto start = std::chrono::steady_clock::now();
  graph.renew_folding_allowance();
  for_each_graph(graph, pass.run);
  const std::chrono::duration<double, std::milli> elapsed =
      std::chrono::steady_clock::now() - start;
  log(Severity::verbose, "{}: {} nodes, {:.1f} ms", pass.name, graph.nodes().size(),
      elapsed.count());
}

void check_overrides(ir::Graph& graph, const BuilderConfig& config) {
  for (const PrecisionOverride& entry : config.precision_overrides) {
    const bool is_own = entry.precision == config.precision ||
                        (is_8_bit(config.precision) && entry.precision == Precision::fp16);
    if (!(plan::half_type(config.precision) || config.weight_type) ||
        (entry.precision != Precision::fp32 && !is_own)) {
      fail(ErrorCode::invalid_argument,
           "nodes {} cannot be in {} in a plan in {}; a 16-bit plan takes its own type or fp32, "
           "and an 8-bit one fp16 too",
           quote(entry.nodes), entry.precision, config.precision);
    }
    bool matches = false;
    for_each_graph(graph, [&](const ir::Graph& part) {
      for (const auto& node : part.nodes())
        matches = matches || passes::find_override({node.get(), 0}, {entry}) != nullptr;
    });
    if (!matches)
      fail(ErrorCode::invalid_argument, "no node that computes has a name like {}",
           quote(entry.nodes));
  }
}

bool has_quantized_weights(ir::Graph& graph) {
  bool found = false;
  for_each_graph(graph, [&](const ir::Graph& part) {
    for (const auto& node : part.nodes())
      found = found || ir::is_any<ir::op::Unpack>(node->result());
  });
  return found;
}

void note_weights(const ir::Graph& graph, WeightTable& table) {
  for (const auto& node : graph.nodes()) {
    if (const auto* weight = std::get_if<ir::op::Weight>(&node->op)) table.number_of(*weight);
    for (const ir::Graph* region : ir::regions_of(node->op)) note_weights(*region, table);
  }
}

std::vector<TargetOptions> target_options(Device device, const BuilderConfig& config) {
  const runtime::Backend* backend =
      config.targets.empty() ? &runtime::backend_for(device) : nullptr;
  std::vector<std::string> architectures;
  if (backend != nullptr) architectures = {backend->info().architecture};
  for (const std::string& name : config.targets)
    find_or_add(architectures, name == "sm_90a" ? std::string("sm_90") : name);
  return transformed(architectures, [&](const std::string& architecture) {
    return TargetOptions{architecture,
                         backend,
                         config.precision,
                         config.vendor_libraries,
                         config.hopper_kernels,
                         config.effort,
                         config.workspace_limit.value_or(kUnbounded)};
  });
}

/// These come before the graph is split, since their decompositions may hold loops. Attention is
/// decided later, when its operands have their final types.
void decompose_opaque_composites(ir::Graph& graph, const Target& target) {
  using namespace passes;
  bool has_changed = false;
  const auto keeps = [&](Value v) { return !is_opaque_composite(v) || target.keeps(v); };
  run_pass({"decompose_composites",
            [&](Graph& g) { has_changed = decompose_composites(g, keeps) || has_changed; }},
           graph);
  if (!has_changed) return;
  // The portable passes have not seen the new nodes.
  const std::vector<Pass> pipeline{
      {"simplify", simplify}, {"eliminate_common_subexpressions", eliminate_common_subexpressions},
      {"simplify", simplify}, {"merge_sibling_matmuls", merge_sibling_matmuls},
      {"simplify", simplify},
  };
  for (const Pass& pass : pipeline) run_pass(pass, graph);
}

/// Where the sizes that follow from data can stay on the device, replaces the graph by one that is
/// padded to their bounds. The result has the rest of what `pad_to_bounds` gives.
std::optional<passes::BoundedGraph> keep_sizes_on_device(std::unique_ptr<ir::Graph>& graph,
                                                         DeviceKind kind, Precision stored,
                                                         const std::vector<plan::State>& states) {
  using namespace passes;
  // A GPU saves a wait for each size, which takes as long as millions of elements do. The CPU saves
  // only the planning for each new value.
  const BoundOptions options{
      .most_elements = kind == DeviceKind::cuda ? 1 << 24 : 1 << 19,
      .may_narrow = plan::half_type(stored) == DataType::float16,
      .state_outputs = transformed(states, [](const plan::State& state) { return state.output; })};
  std::optional<BoundedGraph> bounded = pad_to_bounds(*graph, options);
  if (!bounded) return std::nullopt;
  graph = std::move(bounded->graph);
  const std::vector<Pass> pipeline{
      {"simplify", simplify},
      {"eliminate_common_subexpressions", eliminate_common_subexpressions},
      {"simplify", simplify},
  };
  for (const Pass& pass : pipeline) run_pass(pass, *graph);
  return bounded;
}

/// For each segment: the names of the plan's narrowed outputs, by their positions among its own.
std::vector<std::map<int, std::string>> find_narrowed(const Split& split,
                                                      const std::vector<std::string>& names) {
  std::vector<std::map<int, std::string>> found(split.segments.size());
  for (int output = 0; output < length(split.outputs); ++output) {
    const std::string& name = split.outputs[output].name;
    if (!contains(names, name)) continue;
    if (split.script.empty()) {
      found[0][output] = name;
      continue;
    }
    const plan::Block& whole = split.script.blocks.back();
    for (const plan::Command& command : whole.commands) {
      const auto written = std::ranges::find(command.writes, whole.outputs[output]);
      if (command.kind == plan::Command::Kind::run && written != command.writes.end())
        found[command.parts[0]][static_cast<int>(written - command.writes.begin())] = name;
    }
  }
  return found;
}

passes::FusionGroups partition_for(const ir::Graph& graph, const Target& target) {
  using namespace passes;
  std::unordered_set<Value> recomputed;
  if (target.layout_options().computes_attention_bias) recomputed = find_score_regions(graph);
  if (target.defers_norms()) recomputed.merge(find_residual_affines(graph));
  FusionGroups groups = partition(graph, recomputed, target.crops_stores());
  if (auto prologues =
          target.computes_prologues() ? find_prologues(graph, groups) : std::unordered_set<Value>();
      !prologues.empty()) {
    recomputed.merge(prologues);
    groups = partition(graph, recomputed, target.crops_stores());
  }
  mark_packed_groups(groups);
  if (target.has_costly_launches()) merge_siblings(groups);
  return groups;
}

/// What a target is made again with, after an overflow.
struct Revision {
  const plan::Widening& widening;
  std::span<const plan::Routine> routines;
};

plan::TargetSection make_target(const plan::Contents& contents, const TargetOptions& options,
                                std::optional<Device> timed_on, const BuilderConfig& config,
                                ProgressReporter& progress, const Revision* revision = nullptr) {
  const auto target = open_target(options);
  // A first build takes the same road as a retargeting, which keeps the portable form complete.
  auto graph = ir::parse(contents.graph, contents.weights);
  passes::scatter_into_caches(*graph, contents.states);
  run_pass({"fold_upsampling", passes::fold_upsampling, target->has_tensor_cores()}, *graph);
  decompose_opaque_composites(*graph, *target);
  if (revision != nullptr)
    run_pass({"widen_overflows", with(passes::widen_overflows, revision->widening)}, *graph);
  const Precision stored =
      revision != nullptr && revision->widening.is_total ? Precision::fp32 : contents.precision;
  // In an 8-bit plan, fp16 only keeps a node from being quantized.
  const auto forced =
      stored == Precision::fp16 ? config.precision_overrides : std::vector<PrecisionOverride>();
  const std::vector<plan::State> states = find_states(*graph, contents.states);
  const DeviceKind kind = options.architecture == "cpu" ? DeviceKind::cpu : DeviceKind::cuda;
  const auto bounded = keep_sizes_on_device(graph, kind, stored, states);
  if (plan::half_type(stored) == DataType::float16)
    passes::check_small_inputs(*graph, states, forced);
  Split fused = split_into_segments(std::move(graph));
  fused.states = states;
  if (bounded) {
    fused.outputs = bounded->outputs;
    fused.device_sizes = bounded->device_sizes;
  }
  const auto narrowed = find_narrowed(fused, contents.narrowed_outputs);
  const auto placed = assign_states_to_segments(fused);
  for (int i = 0; i < length(fused.segments); ++i) {
    fused.segments[i] =
        specialize(*fused.segments[i], *target, stored, placed[i], forced, narrowed[i]);
    // The tuner joins those that it finds faster. A revision must tell which fusion overflows.
    if (!timed_on && revision == nullptr)
      fused.segments[i] = join_chains(*fused.segments[i], find_chains(*fused.segments[i], *target));
  }
  Tuning tuning = tune(fused, *target, kind, timed_on, config, progress,
                       revision != nullptr ? revision->routines : std::span<const plan::Routine>());

  progress.begin("packing", 1);
  WeightTable table(contents.weights);
  plan::Program program = assemble(fused, std::move(tuning), table);
  program.may_use_libraries = options.vendor_libraries;
  if (revision == nullptr) warn_of_cliffs(program, options.architecture);
  const std::string recipes = table.print_recipes();
  std::string encoded = to_bytes(program);
  progress.advance();
  progress.end_phase();
  return {options.architecture, plan::kInterfaceVersion, std::move(encoded),
          sublist(table.weights(), length(contents.weights), length(table.weights())), recipes};
}

/// Whatever the plan has fixed comes from the plan.
BuilderConfig config_for(const plan::Contents& contents, BuilderConfig config) {
  config.precision = contents.precision;
  config.profiles = contents.profiles;
  if (!config.workspace_limit) config.workspace_limit = contents.workspace_limit;
  return config;
}

}  // namespace

void narrow(ir::Graph& graph, const BuilderConfig& config) {
  using namespace passes;
  const auto half = plan::half_type(config.precision);
  const std::vector<PrecisionOverride>& overrides = config.precision_overrides;
  const std::vector<Pass> pipeline{
      {"quantize_weights",
       with(quantize_weights, config.weight_type.value_or(DataType::int8), overrides),
       config.weight_type.has_value()},
      {"keep_weights_quantized", keep_weights_quantized},
      {"scale_tiny_weights", scale_tiny_weights, half == DataType::float16},
      {"narrow_contractions",
       with(narrow_contractions, half.value_or(DataType::float16), overrides), half.has_value()},
      {"simplify", simplify},
  };
  for (const Pass& pass : pipeline) run_pass(pass, graph);
  verify(graph);
}

void optimize(ir::Graph& graph, const BuilderConfig& config, ProgressReporter& progress,
              const std::function<void(ir::Graph&)>& calibrate, bool prepares_deferred_norms) {
  using namespace passes;
  const auto half = plan::half_type(config.precision);
  const bool calibrates = is_8_bit(config.precision) || config.calibration.next_batch;
  // Recognition comes before the rewrites that would disturb the patterns.
  const std::vector<Pass> pipeline{
      {"decompose_for_quantization",
       with(decompose_for_quantization, calibrates, config.weight_type.has_value())},
      {"simplify", simplify},
      {"eliminate_common_subexpressions", eliminate_common_subexpressions},
      {"simplify", simplify},
      {"recognize_activations", recognize_activations},
      {"recognize_normalizations", recognize_normalizations},
      {"recognize_attention", recognize_attention},
      {"recognize_experts", recognize_experts},
      {"zero_padded_outputs",
       [&](Graph& part) {
         if (&part == &graph) zero_padded_outputs(graph);  // a branch's outputs are not the model's
       },
       config.zero_padded_outputs},
      {"fold_scales", fold_scales},
      {"eliminate_common_subexpressions", eliminate_common_subexpressions},
      {"merge_sibling_matmuls", merge_sibling_matmuls},
      {"keep_fp32", with(keep_fp32, half.value_or(DataType::float16), config.precision_overrides),
       half.has_value()},
      {"fold_norm_weights", fold_norm_weights,
       prepares_deferred_norms && half && !is_8_bit(config.precision) && !config.weight_type},
  };
  check_overrides(graph, config);
  if (config.io_type) change_io_type(graph, *config.io_type);
  find_states(graph, config.states);
  progress.begin("optimising", length(pipeline));
  for (const Pass& pass : pipeline) {
    run_pass(pass, graph);
    progress.advance();
  }
  if (calibrate) calibrate(graph);
  narrow(graph, config);
  if (config.weight_type && !has_quantized_weights(graph))
    log(Severity::warning,
        "no weights are quantized: only those of matmuls and embedding tables can be");
}

std::unique_ptr<ir::Graph> specialize(ir::Graph& graph, const Target& target, Precision precision,
                                      const std::vector<plan::State>& states,
                                      const std::vector<PrecisionOverride>& forced,
                                      const std::map<int, std::string>& narrowed) {
  using namespace passes;
  const LayoutOptions layout = target.layout_options();
  const std::vector<Pass> pipeline{
      {"lower_quantization", with(lower_quantization, target.multiplies_float8())},
      {"decompose_composites",
       with(decompose_composites, [&](Value v) { return target.keeps(v); })},
      {"pack_tokens", with(pack_tokens, std::bind_front(&Target::skips_padding, &target))},
      {"hoist_slices", hoist_slices},
      {"merge_summed_convolutions", merge_summed_convolutions, target.has_tensor_cores()},
      {"move_excitation_to_weights", move_excitation_to_weights, target.has_tensor_cores()},
      {"move_batch_to_rows", move_batch_to_rows},
      {"multiply_before_gather", multiply_before_gather, !target.has_tensor_cores()},
      {"find_visible_keys", find_visible_keys, layout.computes_attention_bias},
      {"align_contractions", align_contractions, target.has_tensor_cores()},
      {"separate_pools", separate_pools},
      {"compute_constant_indices", compute_constant_indices},
      {"place_states", with(place_states, states)},
      {"assign_layouts", with(assign_layouts, layout)},
  };
  for (const Pass& pass : pipeline) run_pass(pass, graph);
  const FusionGroups groups = partition_for(graph, target);
  StorageTypes storage = choose_storage_types(graph, groups, plan::half_type(precision), forced);
  check_narrowed_outputs(graph, narrowed, forced, storage);
  if (target.takes_infinity_for_overflow()) move_checks_to_norms(groups, storage);
  if (target.defers_norms()) defer_norms(graph, groups, storage);
  auto fused = outline(graph, groups, storage);
  verify(*fused);
  return fused;
}

plan::Contents make_portable(const ir::Graph& graph, const BuilderConfig& config,
                             const std::map<std::string, Tensor>& sources) {
  plan::Contents contents;
  contents.producer = format("Taut {}", version());
  contents.precision = config.precision;
  contents.profiles = config.profiles;
  contents.inputs = transformed(graph.inputs(), [](ir::Value input) {
    return plan::describe(input.as<ir::op::Input>()->name, input.type());
  });
  contents.outputs = transformed(graph.outputs(), [](const ir::Output& output) {
    return plan::describe(output.name, output.value.type());
  });
  contents.states = config.states;
  contents.workspace_limit = config.workspace_limit;
  WeightTable table;
  if (config.refittable) {
    contents.refitting = {transformed(sources, [&](const auto& entry) {
      return plan::NamedConstant{entry.first, table.number_of(entry.second)};
    })};
    note_weights(graph, table);
    contents.refitting->recipes = table.print_recipes();
  }
  contents.graph =
      ir::print(graph, {.types = false, .origins = true, .store_weight = [&](const Tensor& weight) {
                          return table.number_of(weight);
                        }});
  contents.weights = table.weights();
  return contents;
}

void check_targets(Device device, const BuilderConfig& config) {
  for (const TargetOptions& options : target_options(device, config)) {
    if (options.backend == nullptr) open_target(options);
  }
}

bool defers_norms(Device device, const BuilderConfig& config) {
  return std::ranges::any_of(target_options(device, config), [](TargetOptions options) {
    options.vendor_libraries = false;  // or it would warn of missing ones twice
    return open_target(options)->defers_norms();
  });
}

void add_targets(plan::Contents& contents, Device device, BuilderConfig config,
                 ProgressReporter& progress) {
  config = config_for(contents, std::move(config));
  contents.workspace_limit = config.workspace_limit;
  const bool times = config.targets.empty() && config.effort != Effort::quick;
  for (const TargetOptions& options : target_options(device, config)) {
    plan::TargetSection made = make_target(
        contents, options, times ? std::optional(device) : std::nullopt, config, progress);
    std::erase_if(contents.targets, [&](const plan::TargetSection& old) {
      return old.architecture == made.architecture;
    });
    contents.targets.push_back(std::move(made));
  }
}

void preview_targets(plan::Contents& contents, BuilderConfig config, ProgressReporter& progress) {
  config = config_for(contents, std::move(config));
  config.timing_cache.clear();  // or a later build would find kernels without code there
  contents.targets.clear();
  for (TargetOptions options : target_options({}, config)) {
    options.compiles = false;
    contents.targets.push_back(make_target(contents, options, std::nullopt, config, progress));
  }
}

plan::TargetSection make_widened_target(const plan::Contents& contents, Device device,
                                        const plan::Program& old, const plan::Widening& widening) {
  const BuilderConfig config{.precision = contents.precision,
                             .profiles = contents.profiles,
                             .vendor_libraries = old.may_use_libraries,
                             .effort = Effort::quick,
                             .workspace_limit = contents.workspace_limit};
  ProgressReporter silent({});
  const Revision revision{widening, old.routines};
  return make_target(contents, target_options(device, config)[0], std::nullopt, config, silent,
                     &revision);
}

}  // namespace taut::builder

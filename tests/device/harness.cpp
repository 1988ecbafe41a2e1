#include "device/harness.h"

#include <utility>

#include "base/parallel.h"
#include "builder/chains.h"
#include "builder/pipeline.h"
#include "builder/tuning/shape_samples.h"
#include "builder/tuning/tuner.h"
#include "calibration/calibrate.h"
#include "device/devices.h"
#include "ir/match.h"

namespace taut::tests {
namespace {

std::unique_ptr<builder::Target> open_test_target(builder::TargetOptions options) {
  options.packs_small_batches = true;
  options.assumes_exact_device = true;
  return open_target(options);
}

/// A case's fusions, and then its chains.
std::vector<ir::Node*> list_fusions(const ir::Graph& fused, const ir::Graph& joined) {
  std::vector<ir::Node*> nodes;
  for (const auto& node : fused.nodes()) {
    if (std::holds_alternative<ir::op::Fusion>(node->op)) nodes.push_back(node.get());
  }
  return concatenated(nodes, builder::chain_nodes(joined));
}

std::unique_ptr<ir::Graph> with_chains(const ir::Graph& fused, const builder::Target& target) {
  return builder::join_chains(fused, find_chains(fused, target));
}

}  // namespace

std::vector<CaseInPrecision> in_each_precision(const std::vector<Case>& cases) {
  std::vector<CaseInPrecision> all;
  for (const Case& graph : cases) {
    for (const Precision precision : graph.precisions) all.push_back({graph, precision});
  }
  return all;
}

std::vector<CaseInPrecision> all_cases() {
  return in_each_precision(concatenated(unquantized_cases(), quantized_cases()));
}

std::string device_and_case_name(
    const testing::TestParamInfo<std::tuple<Device, CaseInPrecision>>& test) {
  return device_name(std::get<0>(test.param)) + "_" + case_name(std::get<1>(test.param));
}

bool lacks_precision(const std::string& architecture, const CaseInPrecision& tested) {
  return tested.precision == Precision::bf16 &&
         !builder::open_target({architecture})->has_precision(tested.precision);
}

std::optional<std::string> why_no_kernels(const std::string& architecture,
                                          const CaseInPrecision& tested) {
  if (lacks_precision(architecture, tested)) return "the target lacks its precision";
  if (!tested.graph.is_loop_on_cpu) return std::nullopt;
  const auto target = builder::open_target({architecture});
  const auto graph = optimized_graph(tested);
  const bool is_loop = std::ranges::any_of(graph->nodes(), [&](const auto& node) {
    return ir::is_opaque_composite(node->result()) && !target->keeps(node->result());
  });
  return is_loop ? std::optional("it is a loop on that target") : std::nullopt;
}

Tensor random_input(ir::Value input, const Bindings& sizes) {
  const unsigned seed =
      std::ranges::find(input.graph().inputs(), input) - input.graph().inputs().begin();
  return random_tensor(input.element(), evaluate(input.shape(), sizes), seed);
}

std::unique_ptr<ir::Graph> optimized_graph(const CaseInPrecision& tested) {
  auto graph = parse_graph(tested.graph.graph);
  BuilderConfig config{.precision = tested.precision, .weight_type = tested.graph.weight_type};
  std::optional<Calibration::Batch> batch = Calibration::Batch();
  for (const ir::Value input : graph->inputs())
    (*batch)[input.as<ir::op::Input>()->name] = random_input(input, builder::optimum_sizes(*graph));
  if (builder::is_8_bit(config.precision))
    config.calibration.next_batch = [&] { return std::exchange(batch, std::nullopt); };
  builder::ProgressReporter progress({});
  builder::optimize(*graph, config, progress, [&](ir::Graph& ready) {
    if (builder::is_8_bit(config.precision))
      calibration::calibrate(ready, Device::cpu(), config, progress);
  });
  return graph;
}

std::string case_name(const CaseInPrecision& tested) {
  return format("{}_{}", tested.graph.name, tested.precision);
}

std::vector<Bindings> corner_sizes(const ir::Graph& graph) {
  std::vector<Bindings> corners;
  for (const auto part : {&SizeRange::optimum, &SizeRange::min, &SizeRange::max}) {
    Bindings sizes = builder::optimum_sizes(graph);
    for (auto& [symbol, value] : sizes) value = symbol.atom()->range.*part;
    find_or_add(corners, sizes);
  }
  return corners;
}

std::vector<builder::CandidateSet> ask_families(const CaseInPrecision& tested,
                                                const builder::TargetOptions& options) {
  const auto target = open_test_target(options);
  const auto fused = specialize(*optimized_graph(tested), *target, tested.precision);
  std::vector<builder::CandidateSet> answers;
  const auto joined = with_chains(*fused, *target);
  for (const ir::Node* node : list_fusions(*fused, *joined)) {
    for (const Bindings& sizes : corner_sizes(*fused))
      answers.push_back(target->find_candidates(builder::make_problem(*node, sizes)));
  }
  return answers;
}

CompiledCase compile_every_candidate(const CaseInPrecision& tested,
                                     const builder::TargetOptions& options) {
  const auto graph = optimized_graph(tested);
  const auto target = open_test_target(options);
  CompiledCase compiled{specialize(*graph, *target, tested.precision), {}, {}};
  compiled.joined = with_chains(*compiled.fused, *target);

  std::vector<std::unique_ptr<builder::Problem>> problems;
  std::vector<std::pair<int, builder::Candidate>> candidates;
  for (ir::Node* node : list_fusions(*compiled.fused, *compiled.joined)) {
    for (const Bindings& sizes : corner_sizes(*compiled.fused)) {
      problems.push_back(std::make_unique<builder::Problem>(builder::make_problem(*node, sizes)));
      for (const builder::Candidate& candidate :
           target->find_candidates(*problems.back()).candidates)
        candidates.emplace_back(length(compiled.fusions), candidate);
    }
    compiled.fusions.push_back({node, {}});
  }

  std::vector<std::optional<plan::Variant>> made(candidates.size());
  parallel_each(length(candidates), [&](int64_t i) { made[i] = candidates[i].second.make(); });
  std::vector<std::vector<std::string>> seen(compiled.fusions.size());
  for (std::size_t i = 0; i < made.size(); ++i) {
    std::vector<plan::Variant>& variants = compiled.fusions[candidates[i].first].variants;
    if (made[i] && find_or_add(seen[candidates[i].first], to_bytes(*made[i])) == length(variants))
      variants.push_back(*made[i]);
  }
  return compiled;
}

}  // namespace taut::tests

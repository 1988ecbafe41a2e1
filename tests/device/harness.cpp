#include "device/harness.h"

#include "base/parallel.h"
#include "builder/pipeline.h"
#include "builder/samples.h"
#include "builder/tuner.h"

namespace taut::tests {

std::vector<Trialled> all_cases() {
  std::vector<Trialled> all;
  for (const Case& graph :
       concatenated(concatenated(loop_cases(), contraction_cases()), attention_cases())) {
    for (const Precision precision : graph.precisions) all.push_back({graph, precision});
  }
  return all;
}

std::string case_name(const Trialled& trialled) {
  return format("{}_{}", trialled.graph.name, trialled.precision);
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

CompiledCase compile_every_candidate(const Trialled& trialled,
                                     const builder::TargetOptions& options) {
  const auto graph = parse_graph(trialled.graph.graph);
  builder::ProgressReporter progress({});
  builder::optimize(*graph, {.precision = trialled.precision}, progress);
  const auto target = open_target(options);
  CompiledCase compiled{specialize(*graph, *target, trialled.precision), {}};

  std::vector<std::unique_ptr<builder::Problem>> problems;
  std::vector<std::pair<int, builder::Candidate>> candidates;
  for (const auto& node : compiled.fused->nodes()) {
    if (!std::holds_alternative<ir::op::Fusion>(node->op)) continue;
    for (const Bindings& sizes : corner_sizes(*compiled.fused)) {
      problems.push_back(std::make_unique<builder::Problem>(builder::make_problem(*node, sizes)));
      for (const builder::Candidate& candidate : target->offer(*problems.back()))
        candidates.emplace_back(length(compiled.fusions), candidate);
    }
    compiled.fusions.push_back({node.get(), {}});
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

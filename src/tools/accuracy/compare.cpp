#include "base/log.h"
#include "tools/accuracy/fix.h"
#include "tools/accuracy/report.h"
#include "tools/console.h"
#include "tools/page/page.h"
#include "tools/tensor_files.h"

namespace taut::tools {
namespace {

Json name_of(const Finding* finding) { return finding != nullptr ? Json(finding->tensor) : Json(); }

/// Null if there is none.
Json report_fix(Comparison& comparison) {
  log(Severity::info, "looking for nodes to keep in fp32");
  const std::optional<Fix> fix = find_fix(comparison);
  if (!fix) {
    say("\nThe outputs differ even with every node in fp32, so precision is not the cause.");
    return {};
  }
  say("\nWith {} in fp32, found in {} builds:", join(transformed(fix->nodes, quote), ", "),
      fix->builds);
  say_findings("output", fix->outputs);
  const auto flag = [](const std::string& node) {
    return shell_word(format("--node-precision={}=fp32", node));
  };
  say("Add this to the command line:\n  {}", join(transformed(fix->nodes, flag), " "));
  return fix->nodes;
}

}  // namespace

bool compare(const Options& options) {
  Comparison comparison(options);
  if (options.compare.fix) expect_fixable(comparison);
  const Workload& workload = comparison.workload();
  const std::string tolerance = to_string(comparison.options().compare.tolerances);
  say("{} on {} against {}, with {}", workload.plan.precision(), device_title(workload.device),
      comparison.baseline_title(), tolerance);
  if (!options.outputs.empty())
    write_outputs(options.outputs, run_once(workload, options), workload.plan.outputs());

  const Findings outputs = comparison.compare_outputs(workload);
  const bool agrees = agree(outputs);
  Findings layers;
  if (!agrees || options.compare.layers || !options.html.empty())
    layers = comparison.compare_layers(workload);
  if (options.compare.layers) say_findings("tensor", layers);
  say_findings("output", outputs);
  say_culprits(layers, program_of(workload));

  Json report{{"agrees", agrees},
              {"against", comparison.baseline_title()},
              {"tolerance", tolerance},
              {"first_diverging", name_of(first_diverging(layers))},
              {"first_not_finite", name_of(first_not_finite(layers))},
              {"outputs", to_json(outputs)},
              {"layers", to_json(layers)}};
  if (options.compare.fix) report["fix"] = agrees ? Json::array() : report_fix(comparison);
  if (!options.json.empty()) write_json(options.json, report);
  if (!options.html.empty()) write_page(workload, options, report);
  return agrees;
}

}  // namespace taut::tools

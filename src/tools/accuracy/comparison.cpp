#include "tools/accuracy/comparison.h"

#include "api/network_state.h"
#include "base/log.h"

namespace taut::tools {
namespace {

const Options& checked(const Options& options) {
  check(options.compare.tolerances);
  return options;
}

std::vector<std::string> output_names(const Workload& workload) {
  return transformed(workload.plan.outputs(), [](const TensorInfo& port) { return port.name; });
}

void order_by_node(Findings& findings, const onnx::Model& model) {
  std::unordered_map<std::string_view, int> producers;
  for (int node = 0; node < length(model.nodes); ++node) {
    for (const std::string& name : model.nodes[node].outputs) producers[name] = node;
  }
  for (Finding& finding : findings) {
    const auto found = producers.find(finding.tensor);
    if (found == producers.end()) continue;
    finding.node = model.nodes[found->second].name;
    finding.type = model.nodes[found->second].full_type();
  }
  std::ranges::stable_sort(findings, {}, [&](const Finding& finding) {
    const auto found = producers.find(finding.tensor);
    return found != producers.end() ? found->second : length(model.nodes);
  });
}

}  // namespace

bool agree(const Findings& findings) {
  return std::ranges::all_of(findings, [](const Finding& one) { return one.difference.agrees; });
}

bool is_finite(const Findings& findings) {
  return std::ranges::all_of(findings,
                             [](const Finding& one) { return one.difference.not_finite == 0; });
}

Comparison::Comparison(const Options& options)
    : options_(checked(options)),
      subject_(options),
      workload_(prepare_workload(subject_, subject_.read_inputs(options.inputs), options)),
      baseline_(open_baseline(options_, subject_, workload_)) {
  options_.build.device = to_string(workload_.device);
  const std::vector<std::string> outputs = output_names(workload_);
  expected(outputs);
  std::vector<std::string> missing;
  for (const std::string& name : outputs) {
    if (!expected_.contains(name)) missing.push_back(quote(name));
  }
  if (missing.size() == outputs.size()) {
    fail(ErrorCode::invalid_argument, "{} has none of the outputs: {}", baseline_->title,
         join(missing, ", "));
  }
  if (!missing.empty())
    log(Severity::warning, "not compared, since {} lacks them: {}", baseline_->title,
        join(missing, ", "));
  if (Tolerances& tolerances = options_.compare.tolerances; !is_given(tolerances)) {
    tolerances.l2 = std::max(usual_error(program_of(workload_), workload_.plan.precision()),
                             baseline_->usual_error);
  }
}

const NamedTensors& Comparison::expected(const std::vector<std::string>& names) {
  std::vector<std::string> further;
  for (const std::string& name : names) {
    if (asked_.insert(name).second) further.push_back(name);
  }
  if (!further.empty()) expected_.merge(baseline_->tensors(further));
  return expected_;
}

Findings Comparison::compare_outputs(const Workload& workload) {
  const NamedTensors outputs = run_once(workload, options_);
  Findings findings;
  for (const std::string& name : output_names(workload)) {
    if (!expected_.contains(name)) continue;
    findings.push_back(
        {name, measure(outputs.at(name), expected_.at(name), options_.compare.tolerances, false)});
  }
  return findings;
}

Findings Comparison::compare_layers(const Workload& workload) {
  const plan::Program program = program_of(workload);
  std::map<std::string, int> steps;
  for (int step = 0; step < length(program.tasks); ++step) {
    for (const ir::Watchable& tensor : program.tasks[step].watchables)
      steps.emplace(tensor.name, step);
  }
  expected(transformed(steps, [](const auto& entry) { return entry.first; }));

  Findings findings;
  std::set<std::string> seen;
  const std::vector<std::string> outputs = output_names(workload);
  const auto look = [&](const std::string& name, const Tensor& tensor) {
    if (!expected_.contains(name) || !seen.insert(name).second) return;
    findings.push_back(
        {name,
         measure(tensor, expected_.at(name), options_.compare.tolerances, !contains(outputs, name)),
         steps.contains(name) ? steps.at(name) : -1});
  };
  for (const auto& [name, tensor] : run_once(workload, options_, look)) look(name, tensor);
  if (subject_.network() != nullptr)
    order_by_node(findings, NetworkAccess::model(*subject_.network()));
  return findings;
}

}  // namespace taut::tools

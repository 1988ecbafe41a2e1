#include <filesystem>

#include "api/access.h"
#include "ir/text.h"
#include "onnx/importer.h"
#include "tools/console.h"
#include "tools/subject.h"

namespace taut::tools {
namespace {

void say_ports(std::string_view kind, const std::vector<TensorInfo>& ports) {
  for (const TensorInfo& port : ports)
    say("{:<9}{} {} {}", kind, quote(port.name), port.type, port.sizes);
}

/// Such as "Conv 53, Relu 49".
std::string tally(const std::vector<std::string>& names) {
  std::map<std::string, int> counts;
  for (const std::string& name : names) ++counts[name];
  std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater<>(), &std::pair<std::string, int>::second);
  return join(
      transformed(sorted,
                  [](const auto& entry) { return format("{} {}", entry.first, entry.second); }),
      ", ");
}

int64_t total_bytes(const std::vector<Tensor>& tensors) {
  return std::transform_reduce(tensors.begin(), tensors.end(), int64_t{0}, std::plus<>(),
                               [](const Tensor& tensor) { return tensor.bytes(); });
}

void inspect_model(const Options& options) {
  const SharedBytes file = map_file(options.file);
  onnx::Model model = with_place(
      [&] { return quote(options.file); },
      [&] { return onnx::read_model(file, std::filesystem::path(options.file).parent_path()); });
  if (!options.graph) {
    say("{}: an ONNX model of opset {}, with {} of weights", options.file, model.opset,
        bytes_text(total_bytes(
            transformed(model.constants, [](const auto& entry) { return entry.second; }))));
    say("nodes    {}: {}", model.nodes.size(),
        tally(transformed(model.nodes, [](const onnx::Node& node) { return node.type; })));
  }
  expect_supported(model);
  sort_nodes(model);
  const auto graph = onnx::Importer(model, {}).finish();
  if (options.graph) return fmt::print("{}", print(*graph, {.origins = true}));
  say_ports("input", transformed(graph->inputs(), [](ir::Value input) {
              return plan::describe(input.as<ir::op::Input>()->name, input.type());
            }));
  say_ports("output", transformed(graph->outputs(), [](const ir::Output& output) {
              return plan::describe(output.name, output.value.type());
            }));
}

void say_program(const plan::Program& program) {
  for (const Guard& guard : program.guards) say("checks   {}", guard.rule);
  for (int number = 0; number < length(program.tasks); ++number) {
    const plan::Task& task = program.tasks[number];
    const auto results =
        transformed(task.writes, [&](int buffer) { return program.buffers[buffer].type; });
    std::vector<std::string> kernels;
    for (const plan::Variant& variant : program.routines[task.routine].variants)
      find_or_add(kernels, variant.name);
    say("{:5}  {} -> {}", number, task.operations, join(results, " "));
    say("       by {}", join(kernels, " | "));
    if (!task.origins.empty()) say("       from {}", join(transformed(task.origins, quote), " "));
  }
}

void inspect_plan(const Options& options) {
  const Plan plan = Plan::load(options.file);
  const plan::Contents& contents = PlanAccess::contents(plan);
  if (options.graph)
    return fmt::print("{}", print(*ir::parse(contents.graph, contents.weights), {.origins = true}));
  say("{}: a plan in {} from {}, with {} of weights", options.file, contents.precision,
      contents.producer, bytes_text(total_bytes(contents.weights)));
  say_ports("input", contents.inputs);
  say_ports("output", contents.outputs);
  for (int number = 0; number < length(contents.profiles); ++number) {
    for (const auto& [name, range] : contents.profiles[number]) {
      say("profile {}: {} {}..{}..{}", number, quote(name), shape_text(range.min),
          shape_text(range.opt), shape_text(range.max));
    }
  }
  for (const plan::Target& target : contents.targets) {
    if (!target.is_current()) {
      say("target   {}: from another release, so it will be built again", target.architecture);
      continue;
    }
    const auto program = from_bytes<plan::Program>(target.program);
    say("target   {}: {} steps, {} of them distinct", target.architecture, program.tasks.size(),
        program.routines.size());
    say_program(program);
  }
}

}  // namespace

void inspect(const Options& options) {
  is_plan_file(options.file) ? inspect_plan(options) : inspect_model(options);
}

}  // namespace taut::tools

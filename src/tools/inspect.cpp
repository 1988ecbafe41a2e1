#include <filesystem>

#include "builder/cliffs.h"
#include "ir/text.h"
#include "mindspore/model.h"
#include "onnx/import/importer.h"
#include "onnx/import/operator_table.h"
#include "plan/access.h"
#include "tools/console.h"
#include "tools/page/page.h"

namespace taut::tools {
namespace {

void say_ports(std::string_view kind, const std::vector<TensorInfo>& ports) {
  for (const TensorInfo& port : ports)
    say("{:<9}{} {} {}", kind, quote(port.name), port.type, port.sizes);
}

/// An old export has hundreds of them.
void say_folded(const std::vector<TensorInfo>& inputs) {
  constexpr int kMostShown = 8;
  const int shown = std::min(length(inputs), kMostShown);
  if (shown == 0) return;
  const auto name = [](const TensorInfo& input) { return quote(input.name); };
  say("defaults {}{}: constants, unless a build's --shape names them",
      join(transformed(sublist(inputs, 0, shown), name), ", "),
      shown < length(inputs) ? format(" and {} more", length(inputs) - shown) : "");
}

void say_squeezed(const plan::SqueezedAxes& squeezed) {
  for (const auto& [output, axes] : squeezed)
    say("squeezed {} lacks axes {} where their size is 1", quote(output), axes);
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
  const SharedBytes file = mindspore::read_either_file(options.file);
  onnx::Model model = with_place([&] { return quote(options.file); },
                                 [&] { return mindspore::read_either(file, options.file); });
  if (!options.graph) {
    say("{}: {} of opset {}, with {} of weights", options.file,
        mindspore::is_model(file.view) ? "a MindSpore Lite model, read as ONNX" : "an ONNX model",
        model.opset, bytes_text(total_bytes(transformed(model.constants, [](const auto& entry) {
          return entry.second;
        }))));
    say("nodes    {}: {}", model.nodes.size(),
        tally(transformed(model.nodes, [](const onnx::Node& node) { return node.type; })));
  }
  expect_supported(model);
  sort_nodes(model);
  const auto has_rank = [](const onnx::Input& x) { return x.has_rank || x.is_sequence; };
  if (!options.graph && !std::ranges::all_of(model.inputs, has_rank))
    say_ports("input", describe_inputs(model.inputs));
  onnx::Importer importer(model, make_config(options.build).profiles);
  const plan::SqueezedAxes squeezed = importer.squeezed_axes();
  const auto graph = importer.finish();
  if (options.graph) return fmt::print("{}", print(*graph, {.origins = true}));
  say_ports("input", transformed(graph->inputs(), [](ir::Value input) {
              return plan::describe(input.as<ir::op::Input>()->name, input.type());
            }));
  say_ports("output", transformed(graph->outputs(), [](const ir::Output& output) {
              return plan::describe(output.name, output.value.type());
            }));
  say_squeezed(squeezed);
  const auto is_kept = [&](const onnx::Input& input) {
    return std::ranges::any_of(graph->inputs(), [&](ir::Value kept) {
      return kept.as<ir::op::Input>()->name == input.name;
    });
  };
  std::erase_if(model.optional_inputs, is_kept);
  say_folded(describe_inputs(model.optional_inputs));
}

void say_tasks(const plan::Program& program, const plan::Segment& segment,
               const std::string& indent) {
  for (int number = segment.first_task; number < segment.end_task; ++number) {
    const plan::Task& task = program.tasks[number];
    std::vector<int> written;  // several results may be parts of one buffer
    for (const int buffer : task.writes) find_or_add(written, buffer);
    const auto results =
        transformed(written, [&](int buffer) { return program.buffers[buffer].type; });
    say("{}{:5}  {} -> {}", indent, number, task.operations, join(results, " "));
    for (const std::string& line : describe_kernels(program.routines[task.routine]))
      say("{}       {}", indent, line);
    if (const plan::Estimate& estimate = program.routines[task.routine].estimate;
        estimate.floor > 0)
      say("{}       takes {}", indent, builder::describe_estimate(estimate));
    if (!task.origins.empty())
      say("{}       from {}", indent, join(transformed(task.origins, quote), " "));
    if (!task.watchables.empty()) {
      const auto name = [](const ir::Watchable& tensor) { return quote(tensor.name); };
      say("{}       stores {}", indent, join(transformed(task.watchables, name), " "));
    }
  }
}

void say_block(const plan::Program& program, int block, const std::string& indent) {
  using Kind = plan::Command::Kind;
  for (const plan::Command& command : program.script.blocks[block].commands) {
    const std::string origin = quote(command.origin);
    if (command.kind == Kind::run) say_tasks(program, program.segments[command.parts[0]], indent);
    if (command.kind == Kind::read_sizes)
      say("{} wait  for {}, from {}", indent, join(command.sizes, ", "), origin);
    if (command.kind == Kind::append) say("{} copy  to append, from {}", indent, origin);
    if (command.kind == Kind::branch)
      say("{}   if  {} is not 0, from {}", indent, command.sizes[0], origin);
    if (command.kind == Kind::loop)
      say("{} loop  {}{} times, from {}", indent, command.stops_early ? "up to " : "",
          command.sizes[0], origin);
    for (int i = 0; command.kind != Kind::run && i < length(command.parts); ++i) {
      if (i > 0) say("{} else", indent);
      say_block(program, command.parts[i], indent + "    ");
    }
  }
}

void say_program(const plan::Program& program) {
  if (const plan::Estimate run = builder::estimate_run(program); run.floor > 0)
    say("run      takes {}, at the optimum shapes", builder::describe_estimate(run));
  for (const Guard& guard : program.guards) say("checks   {}", guard.rule);
  program.script.empty() ? say_tasks(program, program.segments[0], "")
                         : say_block(program, length(program.script.blocks) - 1, "");
  if (!program.device_sizes.empty())
    say("reads    {} after the run", join(program.device_sizes.symbols, ", "));
}

/// As the table of docs/operators.md.
void say_operators() {
  say("| Family | Operators |\n| --- | --- |");
  for (const onnx::Family& family : onnx::operator_families()) {
    const auto own_name = [](const onnx::Operator& entry) {
      return entry.name.substr(entry.name.rfind('.') + 1);
    };
    say("| {} | {} |", family.title, join(transformed(family.operators, own_name), ", "));
  }
}

void say_partition(const std::string& path) {
  const Partition partition = partition_onnx(path);
  for (int number = 0; const Subgraph& subgraph : partition.subgraphs()) {
    say("subgraph {}: {} nodes, from {} to {}", number++, subgraph.nodes.size(),
        transformed(subgraph.inputs, quote), transformed(subgraph.outputs, quote));
  }
  for (const NodeSupport& node : partition.nodes()) {
    if (!node.reason.empty())
      say("left out {} ({}): {}", quote(node.name), plain_text(node.type), node.reason);
  }
}

void say_what_the_graph_needs(const plan::Contents& contents) {
  std::set<std::pair<std::string, int>> plugins;
  for_each_graph(*ir::parse(contents.graph, contents.weights), [&](const ir::Graph& graph) {
    for (const auto& node : graph.nodes()) {
      if (const auto* custom = std::get_if<ir::op::Custom>(&node->op))
        plugins.emplace(custom->plugin.name, custom->plugin.version);
      const auto say_kept = [&](const std::string& reason) {
        say("fp32     {}: {}", node->origins.empty() ? "a node" : quote(node->origins.front()),
            reason);
      };
      if (const auto* kept = std::get_if<ir::op::KeepFp32>(&node->op)) say_kept(kept->reason);
      const auto* composite = std::get_if<ir::op::Composite>(&node->op);
      if (composite != nullptr && !composite->fp32_reason().empty())
        say_kept(composite->fp32_reason());
    }
  });
  for (const auto& [name, version] : plugins) say("plugin   {}, version {}", quote(name), version);
}

Plan preview(Options options) {
  if (is_plan_file(options.file) && !options.build.shapes.empty())
    fail(ErrorCode::invalid_argument, "a plan's shapes cannot change; inspect the model instead");
  options.build.is_preview = true;
  return Subject(options).plan();
}

void inspect_plan(const Plan& plan, const Options& options) {
  const plan::Contents& contents = PlanAccess::contents(plan);
  if (options.graph)
    return fmt::print("{}", print(*ir::parse(contents.graph, contents.weights), {.origins = true}));
  say("{}: a plan in {} from {}, {} {} of weights", options.file, contents.precision,
      contents.producer, plan.is_stripped() ? "stripped of" : "with",
      bytes_text(total_bytes(contents.weights)));
  say_ports("input", contents.inputs);
  say_ports("output", contents.outputs);
  say_squeezed(contents.squeezed_axes);
  for (const auto& entry : contents.defaults) say("optional {} has a default", quote(entry.first));
  say_folded(contents.folded_inputs);
  for (int number = 0; number < length(contents.profiles); ++number) {
    for (const auto& [name, range] : contents.profiles[number]) {
      say("profile {}: {} {}..{}..{}", number, quote(name), shape_text(range.min),
          shape_text(range.opt), shape_text(range.max));
    }
  }
  for (const State& state : contents.states)
    say("state    {} lives in {}", quote(state.output), quote(state.input));
  say_ports("weight", plan.weights());
  if (contents.ranks > 0) say("ranks    {}", contents.ranks);
  if (contents.workspace_limit)
    say("limit    {} of workspace", bytes_text(*contents.workspace_limit));
  for (const std::string& note : contents.notes) say("note     {}", note);
  say_what_the_graph_needs(contents);
  for (const plan::TargetSection& target : contents.targets) {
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
  if (options.operators) return say_operators();
  if (options.file.empty())
    fail(ErrorCode::invalid_argument, "inspect needs a model, a plan or --operators");
  if (options.partition) return say_partition(options.file);
  if (!options.html.empty()) return write_page(prepare_workload(options), options);
  if (!options.build.targets.empty()) return inspect_plan(preview(options), options);
  is_plan_file(options.file) ? inspect_plan(Plan::load(options.file), options)
                             : inspect_model(options);
}

}  // namespace taut::tools

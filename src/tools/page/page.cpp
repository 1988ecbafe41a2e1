#include "tools/page/page.h"

#include <filesystem>

#include "base/error.h"
#include "tools/timing/profile.h"

namespace taut::tools {
namespace {

using Role = plan::Buffer::Role;

/// Steps that did not run, such as those of a branch not taken, are left out.
Json describe_steps(const plan::Program& program, const std::vector<TimedStep>& steps,
                    const Roofline& roofline) {
  std::map<int, std::vector<int>> writers;  // the parts of a concatenation have several
  Json all = Json::array();
  for (const TimedStep& step : steps) {
    std::set<int> sources;
    for (const int buffer : step.task->reads)
      sources.insert(writers[buffer].begin(), writers[buffer].end());
    for (const int buffer : step.task->writes) writers[buffer].push_back(step.number);
    Json& entry = all.emplace_back(to_json(step, roofline));
    entry["sources"] = sources;
    entry["tensors"] =
        transformed(step.task->watchables, [](const ir::Watchable& tensor) { return tensor.name; });
    for (const int buffer : concatenated(step.task->reads, step.task->writes)) {
      const plan::Buffer& port = program.buffers[buffer];
      if (!program.script.empty()) break;
      if (port.role == Role::input) entry["inputs"].push_back(program.inputs[port.index].name);
      if (port.role == Role::output && port.index < length(program.outputs))
        entry["outputs"].push_back(program.outputs[port.index].name);
    }
  }
  return all;
}

/// Where the run's calls found each activation. Null if only a run can tell the plan's sizes.
Json describe_memory(const plan::Program& program, const runtime::ShapeBinding& binding) {
  if (!binding.schedule) return {};
  const runtime::Schedule& schedule = *binding.schedule;
  std::map<int, Json> blocks;
  for (const runtime::Call& call : schedule.calls()) {
    if (call.tag == 0) continue;
    const int step = call.tag - 1;
    const std::vector<int> buffers =
        concatenated(program.tasks[step].reads, program.tasks[step].writes);
    for (int slot = 0; slot < length(buffers); ++slot) {
      const plan::Buffer& buffer = program.buffers[buffers[slot]];
      if (buffer.role != Role::activation) continue;
      const Json block{{"offset", schedule.offset_of(call.buffers[slot])},
                       {"bytes", evaluate(buffer.type.bytes(), binding.sizes)},
                       {"first", step}};
      blocks.emplace(buffers[slot], block).first->second["last"] = step;
    }
  }
  return {{"bytes", schedule.arena_bytes()},
          {"blocks", transformed(blocks, [](const auto& entry) { return entry.second; })}};
}

std::string_view text_of(std::string_view name) {
  const auto files = page_files();
  const auto found = std::ranges::find(files, name, &PageFile::name);
  invariant(found != files.end(), "the page includes only its own files");
  return found->text;
}

/// With no "<" left, no name can end the element that holds the data.
std::string as_script_data(const Json& data) {
  std::string text;
  for (const char letter : json_text(data))
    text += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  return text;
}

/// Puts the data in place of @data@, and a file in place of @its name@.
std::string fill_in(std::string_view page, const Json& data) {
  std::string text;
  for (std::size_t open = 0; (open = page.find('@')) != std::string_view::npos;) {
    const std::size_t close = page.find('@', open + 1);
    const std::string_view name = page.substr(open + 1, close - open - 1);
    text += page.substr(0, open);
    text += name == "data" ? as_script_data(data) : std::string(text_of(name));
    page.remove_prefix(close + 1);
  }
  return text += page;
}

}  // namespace

void write_page(const Workload& workload, const Options& options, const Json& comparison) {
  BoundRun run(load_executable(workload), workload, context_options(options));
  const plan::Program& program = run.program();
  const Roofline roofline = measure_roofline(workload, options.build);
  const auto describe_input = [](const auto& entry) {
    return format("{} {}", entry.first, shape_text(entry.second.shape()));
  };
  const Json data{
      {"title", std::filesystem::path(options.file).filename().string()},
      {"device", device_title(workload.device)},
      {"precision", to_string(workload.plan.precision())},
      {"inputs", transformed(workload.inputs, describe_input)},
      {"flops_per_ms", 2 * roofline.multiplications},
      {"bytes_per_ms", roofline.bytes},
      {"steps", describe_steps(program, time_steps(run, workload.plan.precision()), roofline)},
      {"memory", describe_memory(program, run.execution().shape_binding())},
      {"comparison", comparison}};
  write_file(options.html, {fill_in(text_of("page.html"), data)});
}

}  // namespace taut::tools

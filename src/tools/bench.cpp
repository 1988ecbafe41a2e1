// Latency with the inputs already on the device: the median of rounds of back-to-back runs.
#include <nlohmann/json.hpp>

#include "plan/access.h"
#include "tools/console.h"
#include "tools/profile.h"
#include "tools/subject.h"
#include "tools/tensor_files.h"

namespace taut::tools {
namespace {

constexpr int kRounds = 15;
constexpr double kRoundMilliseconds = 30;

/// The milliseconds a run of each round, in ascending order.
std::vector<double> measure(runtime::Execution& execution, bool on_gpu) {
  runtime::Queue& queue = execution.queue();
  const auto round = [&](int runs) {
    return queue.time([&] {
      for (int i = 0; i < runs; ++i) execution.enqueue(queue.stream());
    }) / runs;
  };
  round(3);
  const double estimate = std::max(round(on_gpu ? 20 : 1), 1e-3);
  const int runs = std::max(on_gpu ? 3 : 1, static_cast<int>(kRoundMilliseconds / estimate));
  std::vector<double> times(kRounds);
  std::ranges::generate(times, [&] { return round(runs); });
  execution.synchronize();
  std::ranges::sort(times);
  return times;
}

}  // namespace

void bench(const Options& options) {
  const Workload workload = prepare_workload(options);
  const Stopwatch loading;
  const auto executable =
      std::make_shared<runtime::Executable>(PlanAccess::contents(workload.plan), workload.device);
  runtime::Execution execution(executable,
                               {.threads = options.build.threads, .nvtx = options.nvtx});
  const double load_seconds = loading.seconds();
  const plan::Program& program = executable->program();
  if (options.profile && !program.script.empty())
    fail(ErrorCode::unsupported,
         "--profile does not take a plan with branches, loops or sizes that follow from data");
  const auto buffers = bind_all(execution, workload);
  const std::vector<double> times = measure(execution, workload.device.kind == DeviceKind::cuda);

  if (!options.outputs.empty()) {
    NamedTensors outputs;
    for (const TensorInfo& output : workload.plan.outputs())
      outputs[output.name] = runtime::download(execution.output(output.name));
    write_outputs(options.outputs, outputs, workload.plan.outputs());
  }
  const auto& schedule = execution.setting().schedule;
  const std::size_t launches = schedule ? schedule->calls().size() : program.tasks.size();
  const nlohmann::ordered_json figures{
      {"median_ms", times[kRounds / 2]},
      {"min_ms", times.front()},
      {"max_ms", times.back()},
      {"build_s", workload.build_seconds},
      {"load_s", load_seconds},
      {"device", to_string(workload.device)},
      {"device_name", query_device(workload.device).name},
      {"precision", to_string(workload.plan.precision())},
      {"launches", launches},
      {"activation_bytes", execution.memory_bytes()},
  };
  if (!options.json.empty()) write_file(options.json, {figures.dump(2), "\n"});

  if (options.profile) print_profile(workload, execution, make_config(options.build));
  say("{:.4g} ms a run in {} on {} (median of {} rounds, {:.4g} to {:.4g})", times[kRounds / 2],
      workload.plan.precision(), device_title(workload.device), kRounds, times.front(),
      times.back());
  say("{} launches, {} of activations; built in {:.2f} s, loaded in {:.2f} s", launches,
      bytes_text(execution.memory_bytes()), workload.build_seconds, load_seconds);
}

}  // namespace taut::tools

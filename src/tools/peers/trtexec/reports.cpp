#include "tools/peers/trtexec/reports.h"

#include <array>
#include <ctime>

#include "base/json.h"
#include "base/tensor.h"
#include "runtime/gpus.h"
#include "tools/console.h"
#include "tools/timing/steps.h"

namespace taut::tools {
namespace {

Json describe_query(const Query& query) {
  return {{"startEnqMs", query.enqueue.start},     {"endEnqMs", query.enqueue.end},
          {"startH2dMs", query.upload.start},      {"endH2dMs", query.upload.end},
          {"startComputeMs", query.compute.start}, {"endComputeMs", query.compute.end},
          {"startD2hMs", query.download.start},    {"endD2hMs", query.download.end},
          {"h2dMs", query.upload.length()},        {"computeMs", query.compute.length()},
          {"d2hMs", query.download.length()},      {"latencyMs", query.latency()}};
}

/// Of each whole group of `count` consecutive queries.
void report_averages(const Load& load, int count, std::string_view processor) {
  inform("=== Trace details ===");
  for (int end = count; end <= length(load.queries); end += count) {
    const Load group{sublist(load.queries, end - count, end)};
    inform(
        format("Average on {} runs - {} latency: {:g} ms - Host latency: {:g} ms (enqueue {:g} ms)",
               count, processor, group.lengths(&Query::compute).mean(), group.latency().mean(),
               group.lengths(&Query::enqueue).mean()));
  }
  inform("");
}

}  // namespace

void inform(std::string_view line) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> date{};
  std::strftime(date.data(), date.size(), "%m/%d/%Y-%H:%M:%S", localtime_r(&now, &parts));
  say("[{}] [I] {}", date.data(), plain_text(std::string(line)));
}

void report_layers(const TrtexecRequest& request, const plan::Program& program) {
  const Json all = tensorrt::describe_layers(program, request.details_layers);
  if (!request.layers_path.empty()) write_json(request.layers_path, all);
  if (!request.dumps_layers) return;
  inform("Layers:");
  for (const Json& layer : all["Layers"])
    inform(layer.is_string() ? layer.get<std::string>() : json_text(layer));
  inform("Bindings:");
  for (const Json& name : all["Bindings"]) inform(name.get<std::string>());
}

void report_times(const TrtexecRequest& request, const Load& load, Device device) {
  const LoadOptions& options = request.options.load;
  const auto summarize = [&](std::string_view title, const Statistics& times) {
    std::string line = format("{}: min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms",
                              title, times.min(), times.max(), times.mean(), times.median());
    for (const double percent : options.percentiles)
      line += format(", percentile({:g}%) = {:g} ms", percent, times.percentile(percent));
    inform(line);
  };
  inform(format("Warmup completed {} queries over {:g} ms", load.warm_up_queries,
                options.warm_up_milliseconds));
  inform(format("Timing trace has {} queries over {:g} s", load.queries.size(), load.seconds()));
  inform("");
  // Scripts look for trtexec's titles, on machines with no GPU too. But where there is one, a
  // script must not find a time for it that is the CPU's.
  const bool is_cpu = device.kind == DeviceKind::cpu;
  const bool stands_in =
      is_cpu && runtime::choose_device(runtime::launched_local_rank()).passed_over_gpu;
  const std::string processor = stands_in ? "CPU" : "GPU";
  const std::string compute = processor + " Compute Time";
  if (request.averaged_runs > 0) report_averages(load, request.averaged_runs, processor);
  inform("=== Performance summary ===");
  if (is_cpu)
    inform(format("All times are the CPU's: {}.",
                  stands_in ? "no GPU can be used" : "this machine has no GPU"));
  inform(format("Throughput: {:g} qps", load.throughput()));
  summarize("Latency", load.latency());
  summarize("Enqueue Time", load.lengths(&Query::enqueue));
  summarize("H2D Latency", load.lengths(&Query::upload));
  summarize(compute, load.lengths(&Query::compute));
  summarize("D2H Latency", load.lengths(&Query::download));
  inform(format("Total Host Walltime: {:g} s", load.seconds()));
  inform(format("Total {}: {:g} s", compute, load.lengths(&Query::compute).sum() / 1e3));
  if (!request.times_path.empty())
    write_json(request.times_path, transformed(load.queries, describe_query));
}

void report_outputs(const TrtexecRequest& request, BoundRun& run) {
  if (!request.dumps_outputs && request.outputs_path.empty()) return;
  const NamedTensors outputs = run.outputs();
  Json all = Json::array();
  if (request.dumps_outputs) inform("Output Tensors:");
  for (const plan::Port& port : run.program().outputs) {
    const Tensor& stored = outputs.at(port.name);
    const Tensor tensor = is_narrow(stored.type()) ? stored.cast(DataType::float32) : stored;
    const bool is_real = is_float(tensor.type());
    const std::string dimensions = join(tensor.shape(), "x");
    all.push_back({{"name", port.name},
                   {"dimensions", dimensions},
                   {"values", is_real ? Json(to_reals(tensor)) : Json(to_integers(tensor))}});
    if (!request.dumps_outputs) continue;
    const auto shorten = [](double value) { return format("{:g}", value); };
    inform(format("{}: ({})", port.name, dimensions));
    inform(is_real ? join(transformed(to_reals(tensor), shorten), " ")
                   : join(to_integers(tensor), " "));
  }
  if (!request.outputs_path.empty()) write_json(request.outputs_path, all, -1);
}

void report_profile(const TrtexecRequest& request, BoundRun& run, int runs) {
  if (!request.dumps_profile && request.profile_path.empty()) return;
  const std::map<int, StepSamples> steps = sample_steps(run, runs);
  double total = 0;
  double total_median = 0;
  for (const auto& entry : steps) total += Statistics(entry.second.milliseconds).sum();
  const auto dump = [&](double sum, double median, std::string_view name) {
    if (request.dumps_profile)
      inform(format("{:11.2f} {:12.4f} {:12.4f} {:9.1f}   {}", sum, sum / runs, median,
                    100 * sum / total, name));
  };
  if (request.dumps_profile) {
    inform(format("=== Profile ({} iterations ) ===", runs));
    inform("   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer");
  }
  Json all = Json::array({Json{{"count", runs}}});
  for (const auto& [number, samples] : steps) {
    const Statistics times(samples.milliseconds);
    const std::string name = nodes_text(run.program().tasks[number]);
    all.push_back({{"name", name},
                   {"timeMs", times.sum()},
                   {"averageMs", times.sum() / runs},
                   {"medianMs", times.median()},
                   {"percentage", 100 * times.sum() / total}});
    dump(times.sum(), times.median(), name);
    total_median += times.median();
  }
  dump(total, total_median, "Total");
  if (!request.profile_path.empty()) write_json(request.profile_path, all);
}

}  // namespace taut::tools

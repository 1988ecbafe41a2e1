#include "tools/profile.h"

#include <utility>

#include "base/tensor.h"
#include "builder/target.h"
#include "plan/access.h"
#include "tools/console.h"
#include "tools/tensor_files.h"

namespace taut::tools {
namespace {

constexpr int kRepetitions = 8;

double time_step(runtime::Queue& queue, const std::vector<runtime::Call>& calls) {
  std::vector<runtime::Call> burst;
  for (int i = 0; i < kRepetitions; ++i) burst = concatenated(burst, calls);
  const auto recording = queue.record(burst);
  const auto enqueue = [&] {
    recording ? recording->replay(queue.stream()) : queue.run(burst, queue.stream());
  };
  double best = queue.time(enqueue);
  for (int round = 0; recording && round < 3; ++round) {
    enqueue();  // keeps the device busy while the timed one is launched
    best = std::min(best, queue.time(enqueue));
  }
  return best / kRepetitions;
}

struct TimedTask {
  const plan::Task* task;
  double milliseconds, multiplications, bytes;
};

/// Each operand once. Without a contraction, a weight larger than the results is a table that only
/// some rows are read from.
int64_t bytes_moved(const plan::Program& program, const plan::Task& task, const Bindings& sizes) {
  int64_t written = 0;
  for (const int buffer : task.writes)
    written += evaluate(program.buffers[buffer].type.bytes(), sizes);
  int64_t total = written;
  for (const int buffer : task.reads) {
    const bool may_be_table =
        task.multiplications == 0 && program.buffers[buffer].role == plan::Buffer::Role::weight;
    total += std::min(evaluate(program.buffers[buffer].type.bytes(), sizes),
                      may_be_table ? written : kUnbounded);
  }
  return total;
}

/// After a run of the bound shapes.
std::vector<TimedTask> time_tasks(runtime::Execution& execution) {
  const plan::Program& program = execution.executable().program();
  const Bindings& sizes = execution.setting().sizes;
  std::map<int, std::vector<runtime::Call>> calls_by_task;
  for (const runtime::Call& call : execution.setting().schedule->calls())
    calls_by_task[call.tag - 1].push_back({call.launch, call.buffers, call.workspace, call.tag});
  return transformed(calls_by_task, [&](const auto& entry) {
    const plan::Task& task = program.tasks[entry.first];
    return TimedTask{&task, time_step(execution.queue(), entry.second),
                     static_cast<double>(evaluate(task.multiplications, sizes)),
                     static_cast<double>(bytes_moved(program, task, sizes))};
  });
}

/// The best `amount` a millisecond of any step, when `layer` is applied to a square matrix.
double measure_rate(Device device, BuilderConfig config, int64_t side, double TimedTask::*amount,
                    const std::function<Network::Value(Network&, const Network::Value&)>& layer) {
  Network network;
  network.mark_output(layer(network, network.add_input("x", DataType::float32, {side, side})), "y");
  const Tensor row = random_tensor(DataType::float32, {side}, 0);
  const NamedTensors inputs{{"x", gather_strided(row.data(), row.type(), {side, side}, {0, 1})}};
  std::optional<NamedTensors> batch = inputs;
  config.calibration = {};
  if (builder::is_8_bit(config.precision))
    config.calibration.next_batch = [&] { return std::exchange(batch, std::nullopt); };
  const Workload workload{device, Builder(device).build(network, config), inputs};
  runtime::Execution execution(
      std::make_shared<runtime::Executable>(PlanAccess::contents(workload.plan), device),
      {.threads = config.threads});
  const auto buffers = bind_all(execution, workload);
  execution.enqueue(execution.queue().stream());
  return std::ranges::max(transformed(time_tasks(execution), [&](const TimedTask& timed) {
    return timed.*amount / timed.milliseconds;
  }));
}

/// What the device does in a millisecond, on a large matmul and on a large copy.
struct Ceilings {
  double multiplications, bytes;

  Ceilings(Device device, BuilderConfig config) {
    const int64_t side = device.kind == DeviceKind::cuda ? 4096 : 768;
    multiplications = measure_rate(
        device, config, side, &TimedTask::multiplications,
        [&](Network& network, const Network::Value& x) {
          return network.add_matrix_multiply(
              x, network.add_constant(random_tensor(DataType::float32, {side, side}, 1)));
        });
    config.precision = Precision::fp32;
    bytes = measure_rate(device, config, 8192, &TimedTask::bytes,
                         [](Network&, const Network::Value& x) { return x; });
  }

  double floor_of(const TimedTask& timed) const {
    return std::max(timed.multiplications / multiplications, timed.bytes / bytes);
  }
};

/// The tasks of one routine, added up.
struct Entry {
  const plan::Task* task = nullptr;
  int count = 0;
  double milliseconds = 0, floor = 0;

  void add(const TimedTask& timed, const Ceilings& ceilings) {
    *this = {timed.task, count + 1, milliseconds + timed.milliseconds,
             floor + ceilings.floor_of(timed)};
  }
};

}  // namespace

std::vector<DeviceBuffer> bind_all(runtime::Execution& execution, const Workload& workload) {
  execution.bind_staged({workload.inputs.begin(), workload.inputs.end()});
  runtime::Ports& ports = execution.ports();
  std::vector<DeviceBuffer> buffers;
  for (const TensorInfo& output : workload.plan.outputs()) {
    const int number = ports.output_number(output.name);
    const Shape shape = execution.output_shape(output.name);
    if (ports.state_of(number) >= 0 || contains(shape, -1)) continue;
    buffers.emplace_back(workload.device, storage_bytes(output.type, element_count(shape)));
    ports.bind(number, {buffers.back().data(), output.type, shape, workload.device});
  }
  return buffers;
}

void print_profile(const Workload& workload, runtime::Execution& execution, BuilderConfig config) {
  const plan::Program& program = execution.executable().program();
  const Bindings& sizes = execution.setting().sizes;
  const std::vector<TimedTask> tasks = time_tasks(execution);
  config.precision = workload.plan.precision();
  config.io_type.reset();
  config.weight_type.reset();
  config.precision_overrides.clear();
  config.profiles.clear();
  config.states.clear();
  config.refittable = false;
  const Ceilings ceilings(workload.device, config);

  std::vector<Entry> entries(program.routines.size());
  Entry total;
  for (const TimedTask& timed : tasks) {
    entries[timed.task->routine].add(timed, ceilings);
    total.add(timed, ceilings);
  }
  std::erase_if(entries, [](const Entry& entry) { return entry.count == 0; });
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return entry.floor - entry.milliseconds; });

  say("{:>6} {:>5} {:>10} {:>10}  step", "share", "count", "us each", "us floor");
  for (const Entry& entry : entries) {
    const plan::Routine& routine = program.routines[entry.task->routine];
    const ir::Type& result = program.buffers[entry.task->writes[0]].type;
    say("{:5.1f}% {:5} {:10.2f} {:10.2f}  {} -> {}: {}",
        100 * entry.milliseconds / total.milliseconds, entry.count,
        1e3 * entry.milliseconds / entry.count, 1e3 * entry.floor / entry.count,
        entry.task->operations, shape_text(evaluate(result.shape, sizes)),
        routine.variants[routine.variant_for(sizes, execution.setting().profile)].name);
  }
  say("The steps add up to {:.4g} ms, with their operands in the cache where they fit.",
      total.milliseconds);
  say("Their floors add up to {:.4g} ms, at the {:.4g} TFLOP/s and {:.4g} GB/s measured here.",
      total.floor, 2e-9 * ceilings.multiplications, 1e-6 * ceilings.bytes);
}

}  // namespace taut::tools

#include "tools/timing/steps.h"

#include "ir/function.h"

namespace taut::tools {
namespace {

constexpr int kRepetitions = 8;

double time_alone(runtime::Queue& queue, const std::vector<runtime::Call>& calls) {
  std::vector<runtime::Call> burst;
  for (int i = 0; i < kRepetitions; ++i) burst = concatenated(burst, calls);
  const auto graph = queue.capture(burst);
  const auto enqueue = [&] {
    graph ? graph->replay(queue.stream()) : queue.run(burst, queue.stream());
  };
  double best = queue.time(enqueue);
  for (int round = 0; graph && round < 3; ++round) {
    enqueue();  // keeps the device busy while the timed one is launched
    best = std::min(best, queue.time(enqueue));
  }
  return best / kRepetitions;
}

/// A contraction has that of its narrowest matrix, and any other step that of its first result.
std::string precision_of(const plan::Program& program, const plan::Task& task, Precision planned) {
  DataType type = program.buffers[task.writes[0]].type.element;
  if (task.multiplications != 0) {
    std::optional<DataType> narrowest;
    for (const int buffer : task.reads) {
      const ir::Type& operand = program.buffers[buffer].type;
      if (operand.shape.size() > 1 && operand.element != DataType::boolean &&
          (!narrowest || element_bits(operand.element) < element_bits(*narrowest)))
        narrowest = operand.element;
    }
    type = narrowest.value_or(type);
    if (type == DataType::float32 && planned == Precision::tf32) return "tf32";
  }
  const std::map<DataType, std::string> short_names{{DataType::float32, "fp32"},
                                                    {DataType::float16, "fp16"},
                                                    {DataType::bfloat16, "bf16"},
                                                    {kFloat8, "fp8"}};
  return short_names.contains(type) ? short_names.at(type) : to_string(type);
}

/// One launch of the task at these sizes, with no time yet.
TimedStep describe_step(const plan::Program& program, int number, const plan::Variant& variant,
                        const Bindings& sizes, Precision precision) {
  const plan::Task& task = program.tasks[number];
  return {.number = number,
          .task = &task,
          .variant = &variant,
          .result = shape_text(evaluate(program.buffers[task.writes[0]].type.shape, sizes)),
          .precision = precision_of(program, task, precision),
          .multiplications = static_cast<double>(evaluate(task.multiplications, sizes)),
          .bytes = static_cast<double>(evaluate(task.least_bytes, sizes))};
}

void profile_runs(BoundRun& run, int runs, Profiler profiler) {
  run.execution().set_profiler(std::move(profiler));
  for (int i = 0; i < runs; ++i) run.enqueue();
  run.execution().set_profiler(nullptr);
  run.execution().synchronize();
}

/// A step that runs several times has the shape and the kernel of the first.
std::vector<TimedStep> time_within_runs(BoundRun& run, Precision precision) {
  const plan::Program& program = run.program();
  std::map<int, TimedStep> totals;
  profile_runs(run, kRepetitions, [&](const StepTime& time) {
    const auto& variants = program.routines[program.tasks[time.step].routine].variants;
    const TimedStep once = describe_step(
        program, time.step, *std::ranges::find(variants, time.kernel, &plan::Variant::name),
        run.execution().step_sizes(), precision);
    const auto [entry, is_first] = totals.try_emplace(time.step, once);
    entry->second.milliseconds += time.milliseconds;
    if (is_first) return;
    entry->second.multiplications += once.multiplications;
    entry->second.bytes += once.bytes;
  });
  return transformed(totals, [](const auto& entry) {
    TimedStep step = entry.second;
    for (double* total : {&step.milliseconds, &step.multiplications, &step.bytes})
      *total /= kRepetitions;
    return step;
  });
}

}  // namespace

std::vector<TimedStep> time_steps(BoundRun& run, Precision precision) {
  const plan::Program& program = run.program();
  const runtime::ShapeBinding& binding = run.execution().shape_binding();
  if (!program.script.empty() || run.executable()->weights().is_streaming())
    return time_within_runs(run, precision);
  const Bindings& sizes = binding.sizes;
  std::map<int, std::vector<runtime::Call>> calls_by_task;
  for (const runtime::Call& call : binding.schedule->calls())
    calls_by_task[call.tag - 1].push_back({call.launch, call.buffers, call.workspace, call.tag});
  return transformed(calls_by_task, [&](const auto& entry) {
    const plan::Routine& routine = program.routines[program.tasks[entry.first].routine];
    TimedStep step = describe_step(program, entry.first,
                                   routine.variants[routine.variant_for(sizes, binding.profile)],
                                   sizes, precision);
    step.milliseconds = time_alone(run.queue(), entry.second);
    return step;
  });
}

std::map<int, StepSamples> sample_steps(BoundRun& run, int runs) {
  std::map<int, StepSamples> samples;
  profile_runs(run, runs, [&](const StepTime& time) {
    samples[time.step].kernel = time.kernel;
    samples[time.step].milliseconds.push_back(time.milliseconds);
  });
  return samples;
}

}  // namespace taut::tools

#include "tools/timing/bound_run.h"

#include "base/tensor.h"
#include "plan/access.h"

namespace taut::tools {

std::shared_ptr<const runtime::Executable> load_executable(const Workload& workload) {
  return std::make_shared<runtime::Executable>(PlanAccess::contents(workload.plan), workload.device,
                                               workload.engine);
}

BoundRun::BoundRun(std::shared_ptr<const runtime::Executable> executable, const Workload& workload,
                   const ContextOptions& options)
    : executable_(std::move(executable)), execution_(executable_, options) {
  execution_.set_profile(workload.profile);
  execution_.bind_staged({workload.inputs.begin(), workload.inputs.end()});
  runtime::Ports& ports = execution_.ports();
  for (const TensorInfo& output : workload.plan.outputs()) {
    const int number = ports.output_number(output.name);
    const Shape shape = execution_.output_shape(output.name);
    if (ports.state_of(number) >= 0 || contains(shape, -1)) continue;
    buffers_.emplace_back(workload.device, storage_bytes(output.type, element_count(shape)));
    ports.bind(number, {buffers_.back().data(), output.type, shape, workload.device});
  }
  execution_.prepare();
  execution_.execute(execution_.queue().stream());
  execution_.prepare();  // again, if that has widened the code
}

NamedTensors BoundRun::outputs() {
  execution_.synchronize();
  NamedTensors outputs;
  for (const plan::Port& port : executable_->program().outputs)
    outputs[port.name] = runtime::download(execution_.output(port.name));
  return outputs;
}

}  // namespace taut::tools

#include <taut/runtime.h>

#include "plan/access.h"
#include "runtime/execution.h"

namespace taut {
namespace {

std::vector<TensorInfo> describe(const std::vector<plan::Port>& ports) {
  return transformed(ports,
                     [](const plan::Port& port) { return plan::describe(port.name, port.type); });
}

}  // namespace

const char* version() { return TAUT_VERSION; }

Engine::Engine(const Plan& plan, Device device, const EngineOptions& options)
    : executable_(
          std::make_shared<runtime::Executable>(PlanAccess::contents(plan), device, options)) {}

Context Engine::create_context(const ContextOptions& options) const {
  if (options.threads < 0)
    fail(ErrorCode::invalid_argument, "a context cannot have {} threads", options.threads);
  return Context(std::make_unique<runtime::Execution>(executable_, options));
}

Device Engine::device() const { return executable_->device(); }
WeightMemory Engine::weight_memory() const { return executable_->weights().memory(); }
std::vector<TensorInfo> Engine::inputs() const { return describe(executable_->program().inputs); }
std::vector<TensorInfo> Engine::outputs() const { return describe(executable_->program().outputs); }

std::vector<TensorInfo> Engine::optional_inputs() const {
  std::vector<TensorInfo> all = inputs();
  std::erase_if(
      all, [&](const TensorInfo& x) { return executable_->defaults().find(x.name) == nullptr; });
  return all;
}

std::vector<TensorInfo> Engine::watchable_tensors() const {
  return runtime::watchable_tensors(executable_->program());
}

std::int64_t Engine::needed_memory_bytes(const std::map<std::string, Shape>& shapes) const {
  const std::vector<plan::Port>& inputs = executable_->program().inputs;
  for (const auto& entry : shapes) {
    runtime::expect_not_folded(executable_->defaults().folded(), entry.first);
    if (std::ranges::count(inputs, entry.first, &plan::Port::name) == 0)
      fail(ErrorCode::invalid_argument, "the plan has no input {}", quote(entry.first));
  }
  const auto shape_of = [&](const plan::Port& input) {
    if (shapes.contains(input.name)) return shapes.at(input.name);
    if (const TensorView* value = executable_->defaults().find(input.name)) return value->shape;
    const auto fixed = to_constants(input.type.shape);
    if (!fixed) fail(ErrorCode::invalid_argument, "input {} needs a shape", quote(input.name));
    return *fixed;
  };
  return runtime::needed_memory_bytes({*executable_, {transformed(inputs, shape_of)}});
}

}  // namespace taut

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

Engine::Engine(const Plan& plan, Device device)
    : executable_(std::make_shared<runtime::Executable>(PlanAccess::contents(plan), device)) {}

Context Engine::create_context(const ContextOptions& options) const {
  if (options.threads < 0)
    fail(ErrorCode::invalid_argument, "a context cannot have {} threads", options.threads);
  return Context(std::make_unique<runtime::Execution>(executable_, options));
}

Device Engine::device() const { return executable_->device(); }
std::vector<TensorInfo> Engine::inputs() const { return describe(executable_->program().inputs); }
std::vector<TensorInfo> Engine::outputs() const { return describe(executable_->program().outputs); }

Context::Context(std::unique_ptr<runtime::Execution> execution)
    : execution_(std::move(execution)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::map<std::string, Tensor> Context::run(const std::map<std::string, TensorView>& inputs) {
  return execution_->run(inputs);
}
void Context::bind(const std::string& name, const TensorView& view) {
  execution_->bind(name, view);
}
Shape Context::output_shape(const std::string& name) { return execution_->output_shape(name); }
TensorView Context::output(const std::string& name) { return execution_->output(name); }
void Context::enqueue(Stream stream) { execution_->enqueue(stream); }
void Context::synchronize() { execution_->synchronize(); }
Stream Context::stream() const { return execution_->queue().stream(); }
std::int64_t Context::memory_bytes() const { return execution_->memory_bytes(); }

}  // namespace taut

// A run from any memory to the host, on top of binding and enqueueing.
#include <utility>

#include "base/tensor.h"
#include "runtime/execution.h"

namespace taut::runtime {

void Execution::bind_staged(const std::map<std::string, TensorView>& inputs) {
  for (const auto& [name, view] : inputs) {
    const int number = ports_.number_of(name);
    if (number >= ports_.input_count())
      fail(ErrorCode::invalid_argument, "{} is an output, not an input", quote(name));
    // A run changes a state, so that is always copied: once more below, if it needs room to grow.
    ports_.bind(number, ports_.state_of(number) < 0 || view.data == nullptr
                            ? staging_.stage(number, view)
                            : staging_.stage_in(number, view, view.shape));
  }
  const std::vector<plan::State>& states = executable_->program().states;
  if (std::ranges::none_of(states, [](const plan::State& state) { return state.axis >= 0; }) ||
      !ports_.has_all_inputs())
    return;
  ShapeBindingKey key = ports_.key(profile_);
  key.capacities.clear();
  const std::vector<Shape> storages = binding_for(std::move(key)).storage_shapes;
  for (int i = 0; i < length(states); ++i) {
    if (states[i].axis < 0) continue;
    const TensorView& view = inputs.at(ports_.port(states[i].input).name);
    ports_.bind_state(states[i].input, staging_.stage_in(states[i].input, view, storages[i]),
                      view.shape[states[i].axis]);
  }
  staged_revision_ = ports_.revision();
}

std::map<std::string, Tensor> Execution::run(const std::map<std::string, TensorView>& inputs) {
  queue_->wait();
  // However this ends, nothing may stay bound to memory that the caller or the results own.
  const auto tidy = [this, callers = std::exchange(options_.output_allocator, nullptr)](void*) {
    unbind();
    options_.output_allocator = callers;
  };
  const std::unique_ptr<void, decltype(tidy)> tidy_at_exit(this, tidy);
  // Each attempt copies the states afresh, so these may be run again too.
  std::map<std::string, Tensor> outputs;
  widen_until_finite(!has_unchecked_runs_, [&] { outputs = run_staged(inputs); });
  return outputs;
}

std::map<std::string, Tensor> Execution::run_staged(
    const std::map<std::string, TensorView>& inputs) {
  ports_.unbind_all();
  bind_staged(inputs);

  const Device device = executable_->device();
  std::map<std::string, Tensor> outputs;
  const bool knows_shapes = shape_binding().schedule.has_value();
  for (int number = ports_.input_count(); knows_shapes && number < ports_.count(); ++number) {
    if (ports_.state_of(number) >= 0) continue;
    const plan::Port& port = ports_.port(number);
    const Shape shape = shape_binding().output_shapes[number - ports_.input_count()];
    if (contains(shape, -1)) continue;
    Tensor result = uninitialized_tensor(port.type.element, shape);
    void* memory = executable_->backend().shares(result.data())
                       ? (outputs[port.name] = result).data()
                       : staging_.reserve(number, result.bytes());
    ports_.bind(number, {memory, port.type.element, shape, device});
  }
  enqueue(queue_->stream());
  synchronize();
  for (const plan::Port& made : executable_->program().outputs) {
    if (!outputs.contains(made.name)) outputs[made.name] = download(output(made.name));
  }
  return outputs;
}

}  // namespace taut::runtime

// A run whose sizes are found as it goes: its results are made in a pool, and then handed over.
#include "base/tensor.h"
#include "runtime/execution.h"
#include "runtime/state_copies.h"

namespace taut::runtime {
namespace {

bool has_draws(const plan::Script& script) {
  return std::ranges::any_of(script.blocks, [](const plan::Block& block) {
    return std::ranges::count(block.commands, plan::Command::Kind::draw, &plan::Command::kind) > 0;
  });
}

int64_t capacity_of(const ShapeBinding& bound, int number, const plan::State& state) {
  return state.axis < 0 ? 0 : bound.storage_shapes[number][state.axis];
}

}  // namespace

void Execution::make_runner() {
  const plan::Script& script = executable_->program().script;
  if (runner_) {
    std::ranges::fill(results_, std::nullopt);
    held_.clear();
    runner_.reset();
  }
  if (script.empty()) return;
  if (!draws_ && has_draws(script)) {
    const int64_t none = 0;
    draws_ = options_.allocator(sizeof none);
    executable_->backend().copy(draws_.get(), &none, sizeof none);
  }
  runner_ = std::make_unique<ScriptRunner>(*executable_, *queue_, options_.allocator, draws_.get());
}

void Execution::run_script(const ShapeBinding& bound, Stream stream, const RunOptions& options) {
  queue_->wait();  // the last run's memory is lent again, or freed
  std::ranges::fill(results_, std::nullopt);
  held_.clear();
  runner_->use_memory(activations_.borrowed());
  const std::vector<plan::State>& states = executable_->program().states;
  const auto inputs = transformed(axis_range(0, ports_.input_count()), [&](int number) {
    Held input{Memory(Memory(), ports_.addresses()[number]), bound.key.input_shapes[number]};
    const int state = ports_.state_of(number);
    if (state < 0) return input;
    const Copy gather =
        copy_from_storage(ports_.port(number).type.element, input.shape, states[state].axis,
                          capacity_of(bound, state, states[state]));
    return gather.rows == 1 ? input : runner_->dense_copy(input, gather, stream);
  });
  held_ = runner_->run(inputs, bound.profile, stream, options);
  // A result may be a state's old contents, which are about to be overwritten.
  for (int i = 0; i < length(held_); ++i) {
    const auto is_storage = [&](const plan::State& state) {
      return held_[i].memory.get() == ports_.addresses()[state.input];
    };
    if (std::ranges::none_of(states, is_storage)) continue;
    const DataType type = executable_->program().outputs[i].type.element;
    held_[i] =
        runner_->dense_copy(held_[i], {storage_bytes(type, element_count(held_[i].shape))}, stream);
  }
  deliver_outputs(stream);
  write_states(bound, stream);
}

void Execution::deliver_outputs(Stream stream) {
  for (int number = ports_.input_count(); number < ports_.count(); ++number) {
    if (ports_.state_of(number) >= 0) continue;
    Held& made = held_[number - ports_.input_count()];
    made.shape =
        plan::squeezed_shape(executable_->squeezed_axes(), ports_.port(number).name, made.shape);
    TensorView result{made.memory.get(), ports_.port(number).type.element, made.shape,
                      executable_->device()};
    if (ports_.shape(number)) {
      check_output(number, made.shape);
      result.data = ports_.addresses()[number];
    } else if (options_.output_allocator) {
      result.data = allocate_output(number, made.shape);
    }
    if (result.data != made.memory.get()) {
      queue_->copy(result.data, made.memory.get(),
                   storage_bytes(result.type, element_count(made.shape)), stream, false);
    }
    if (!ports_.shape(number)) results_[number] = std::move(result);
  }
}

void Execution::write_states(const ShapeBinding& bound, Stream stream) {
  const plan::Program& program = executable_->program();
  const auto fits = [&](int number) {
    const plan::State& state = program.states[number];
    return state.axis < 0 ||
           held_[state.output].shape[state.axis] <= capacity_of(bound, number, state);
  };
  // None is written unless all fit. A staged copy could not be given room before the run.
  for (int number = 0; number < length(program.states); ++number) {
    const plan::State& state = program.states[number];
    if (fits(number) || staged_revision_ == ports_.revision()) continue;
    fail_for_capacity(program, state, held_[state.output].shape[state.axis],
                      capacity_of(bound, number, state));
  }
  for (int number = 0; number < length(program.states); ++number) {
    const plan::State& state = program.states[number];
    const Held& made = held_[state.output];
    TensorView& result = results_[ports_.input_count() + state.output].emplace(
        TensorView{made.memory.get(), ports_.port(state.input).type.element, made.shape,
                   executable_->device()});
    if (!fits(number)) continue;
    result.data = ports_.addresses()[state.input];
    result.strides = row_major_strides(bound.storage_shapes[number]);
    runner_->copy_rows(
        result.data, made.memory.get(),
        copy_to_storage(result.type, made.shape, state.axis, capacity_of(bound, number, state)),
        stream);
  }
}

}  // namespace taut::runtime

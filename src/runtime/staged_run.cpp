// A run whose sizes are found as it goes: its results are made in a pool, and then handed over.
#include <array>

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

void Execution::adopt_code() {
  const plan::Script& script = executable_->program().script;
  if (walker_ || device_sizes_) std::ranges::fill(results_, std::nullopt);
  held_.clear();
  walker_.reset();
  device_sizes_.reset();
  if (const int count = length(executable_->program().device_sizes.symbols); count > 0) {
    device_sizes_ = executable_->backend().allocate_pinned(int64_t{8} * count);
    std::fill_n(static_cast<int64_t*>(device_sizes_.get()), count, 0);
  }
  if (script.empty()) return;
  if (!draws_ && has_draws(script)) {
    const int64_t none = 0;
    draws_ = options_.allocator(sizeof none);
    executable_->backend().copy(draws_.get(), &none, sizeof none);
  }
  walker_ = std::make_unique<StageWalker>(*executable_, *queue_, options_.allocator, draws_.get());
}

Held Execution::dense_copy(const Held& source, const Copy& copy, Stream stream) {
  Held made{walker_->pool().borrow(copy.rows * copy.row_bytes), source.shape};
  copy_rows(made.memory.get(), source.memory.get(), copy, stream);
  return made;
}

void Execution::copy_rows(void* to, void* from, const Copy& copy, Stream stream) {
  if (copy.rows == 1) return queue_->copy(to, from, copy.row_bytes, stream, false);
  const auto launch = executable_->backend().prepare_copies({copy});
  queue_->run(std::array{Call{launch.get(), {nullptr, from, to}}}, stream);
}

void Execution::run_in_stages(const ShapeBinding& bound, Stream stream, const RunOptions& options) {
  queue_->wait();  // the last run's memory is lent again, or freed
  std::ranges::fill(results_, std::nullopt);
  held_.clear();
  walker_->use_memory(activations_.borrowed());
  const std::vector<plan::State>& states = executable_->program().states;
  const auto inputs = transformed(axis_range(0, ports_.input_count()), [&](int number) {
    Held input{Memory(Memory(), ports_.addresses()[number]), bound.key.input_shapes[number]};
    const int state = ports_.state_of(number);
    if (state < 0 || grows_in_place(executable_->program(), states[state])) return input;
    const Copy gather =
        copy_from_storage(ports_.port(number).type.element, input.shape, states[state].axis,
                          capacity_of(bound, state, states[state]));
    return gather.rows == 1 ? input : dense_copy(input, gather, stream);
  });
  Bindings spare = bound.sizes;
  std::erase_if(spare, [&](const auto& size) {
    return std::ranges::count(states, size.first, &plan::State::spare) == 0;
  });
  held_ = walker_->run(inputs, std::move(spare), bound.profile, stream, options);
  sizes_of_run_ = walker_->sizes();
  if (device_sizes_) {
    queue_->copy(device_sizes_.get(), held_.back().memory.get(), 8 * held_.back().shape[0], stream,
                 true);
    held_.pop_back();
  }
  // A result may be a state's old contents, which are about to be overwritten.
  for (int i = 0; i < length(held_); ++i) {
    const auto is_storage = [&](const plan::State& state) {
      return held_[i].memory.get() == ports_.addresses()[state.input] &&
             !grows_in_place(executable_->program(), state);
    };
    if (std::ranges::none_of(states, is_storage)) continue;
    const DataType type = executable_->program().outputs[i].type.element;
    held_[i] = dense_copy(held_[i], {storage_bytes(type, element_count(held_[i].shape))}, stream);
  }
  for (int number = ports_.input_count(); number < ports_.count(); ++number) {
    if (ports_.state_of(number) >= 0) continue;
    deliver(number, held_[number - ports_.input_count()].memory.get(), found_shape(number), stream);
  }
  write_states(bound, stream);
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
    const int port = ports_.input_count() + state.output;
    TensorView& result =
        results_[port].emplace(TensorView{made.memory.get(), ports_.port(port).type.element,
                                          found_shape(port), executable_->device()});
    if (!fits(number)) continue;
    result.data = ports_.addresses()[state.input];
    result.strides = row_major_strides(bound.storage_shapes[number]);
    if (grows_in_place(program, state)) continue;
    copy_rows(
        result.data, made.memory.get(),
        copy_to_storage(result.type, made.shape, state.axis, capacity_of(bound, number, state)),
        stream);
  }
}

}  // namespace taut::runtime

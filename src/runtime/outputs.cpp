// Where a run leaves its outputs, and their shapes where only the run finds those.
#include "base/tensor.h"
#include "runtime/execution.h"

namespace taut::runtime {

Shape Execution::output_shape(const std::string& name) {
  const int number = ports_.output_number(name);
  return shape_binding().output_shapes[number - ports_.input_count()];
}

TensorView Execution::output(const std::string& name) {
  const int number = ports_.output_number(name);
  if (const auto& shape = ports_.shape(number)) {
    return {ports_.addresses()[number], ports_.port(number).type.element, *shape,
            executable_->device()};
  }
  if (!results_[number]) {
    fail(ErrorCode::invalid_argument, "{} is not bound, and no run has made it",
         ports_.title(number));
  }
  // The shape is read each time, since a graph of the caller's may have run again.
  TensorView result = *results_[number];
  if (!contains(result.shape, -1)) return result;
  queue_->wait();
  result.shape = found_shape(number);
  return result;
}

Shape Execution::found_shape(int number) const {
  const plan::Program& program = executable_->program();
  const plan::Port& output = program.outputs[number - ports_.input_count()];
  Bindings sizes = sizes_of_run_;
  const auto* value = static_cast<const int64_t*>(device_sizes_.get());
  for (const Dim& symbol : program.device_sizes.symbols) sizes.emplace_back(symbol, *value++);
  return plan::squeezed_shape(executable_->squeezed_axes(), output.name,
                              evaluate(output.type.shape, sizes));
}

void Execution::check_output(int number, const Shape& needed) const {
  const auto& bound = ports_.shape(number);
  if (bound == needed) return;
  fail(ErrorCode::invalid_argument, "{} has shape {} for these inputs, but is {}",
       ports_.title(number), shape_text(needed),
       bound ? "bound as " + shape_text(*bound) : "not bound");
}

void* Execution::allocate_output(int number, const Shape& shape) const {
  const plan::Port& port = ports_.port(number);
  const int64_t bytes = storage_bytes(port.type.element, element_count(shape));
  void* memory = options_.output_allocator(port.name, shape, bytes);
  if (memory == nullptr && bytes > 0) {
    fail(ErrorCode::out_of_memory, "the output allocator has no {} for {}", bytes_text(bytes),
         ports_.title(number));
  }
  if (!is_aligned(memory, kCallerAlignment)) {
    fail(ErrorCode::invalid_argument, "the output allocator's memory must be aligned to {} bytes",
         kCallerAlignment);
  }
  return memory;
}

void* Execution::reserve_output(int number, int64_t count) {
  const int64_t bytes = storage_bytes(ports_.port(number).type.element, count);
  if (!staging_.has_room(number, bytes)) queue_->wait();
  return staging_.reserve(number, bytes);
}

void Execution::bind_schedule(ShapeBinding& bound) {
  const plan::Program& program = executable_->program();
  const bool needs_bound_outputs = !options_.output_allocator && !walker_ && !device_sizes_;
  addresses_ = ports_.addresses();
  for (int number = ports_.input_count(); number < ports_.count(); ++number) {
    const int position = number - ports_.input_count();
    const Shape& shape = bound.output_shapes[position];
    const DataType type = ports_.port(number).type.element;
    if (const int state = ports_.state_of(number); state >= 0) {
      results_[number] = {addresses_[program.states[state].input], type, shape,
                          executable_->device(), row_major_strides(bound.storage_shapes[state])};
    } else if (contains(shape, -1)) {
      results_[number].reset();
      addresses_[number] =
          reserve_output(number, evaluate(program.device_sizes.capacities[position], bound.sizes));
    } else if (ports_.shape(number) || needs_bound_outputs) {
      check_output(number, shape);
    } else {
      addresses_[number] = options_.output_allocator ? allocate_output(number, shape)
                                                     : reserve_output(number, element_count(shape));
      results_[number] = {addresses_[number], type, shape, executable_->device()};
    }
  }
  if (device_sizes_) addresses_.push_back(device_sizes_.get());
  if (walker_) addresses_.push_back(draws_.get());
  bound.schedule->bind(activations_.reserve(bound.schedule->arena_bytes()), addresses_);
  bound.schedule->notice_allocations(activations_.allocations() + staging_.allocations());
}

std::optional<int> Execution::find_awaited_output(const ShapeBinding& bound) const {
  for (int number = ports_.input_count(); device_sizes_ && number < ports_.count(); ++number) {
    if (contains(bound.output_shapes[number - ports_.input_count()], -1) &&
        (options_.output_allocator || ports_.shape(number)))
      return number;
  }
  return std::nullopt;
}

void Execution::deliver_open_outputs(const ShapeBinding& bound, Stream stream) {
  if (!device_sizes_) return;
  sizes_of_run_ = bound.sizes;
  const bool waits = find_awaited_output(bound).has_value();
  if (waits) {
    queue_->follow(stream);
    queue_->wait();
  }
  for (int number = ports_.input_count(); number < ports_.count(); ++number) {
    const Shape& shape = bound.output_shapes[number - ports_.input_count()];
    if (contains(shape, -1))
      deliver(number, addresses_[number], waits ? found_shape(number) : shape, stream);
  }
}

void Execution::deliver(int number, void* memory, const Shape& shape, Stream stream) {
  TensorView result{memory, ports_.port(number).type.element, shape, executable_->device()};
  if (ports_.shape(number)) {
    check_output(number, shape);
    result.data = ports_.addresses()[number];
  } else if (options_.output_allocator) {
    result.data = allocate_output(number, shape);
  }
  if (result.data != memory) {
    queue_->copy(result.data, memory, storage_bytes(result.type, element_count(shape)), stream,
                 false);
  }
  if (!ports_.shape(number)) results_[number] = std::move(result);
}

}  // namespace taut::runtime

#include "runtime/execution.h"

#include <utility>

#include "base/log.h"
#include "base/tensor.h"

namespace taut::runtime {
namespace {

constexpr std::size_t kMostSchedules = 64;

bool is_dense(const TensorView& view) {
  if (view.strides.empty() || contains(view.shape, 0)) return true;
  if (view.strides.size() != view.shape.size()) {
    fail(ErrorCode::invalid_argument, "strides {} do not fit shape {}", view.strides,
         shape_text(view.shape));
  }
  const Shape dense = row_major_strides(view.shape);
  return std::ranges::all_of(axis_range(0, length(dense)), [&](int axis) {
    return view.shape[axis] == 1 || view.strides[axis] == dense[axis];
  });
}

bool is_aligned(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % kCallerAlignment == 0;
}

std::string names_of(const std::vector<plan::Port>& ports) {
  return join(transformed(ports, [](const plan::Port& port) { return quote(port.name); }), ", ");
}

}  // namespace

Execution::Execution(std::shared_ptr<const Executable> executable, const ContextOptions& options)
    : executable_(std::move(executable)),
      options_(options),
      queue_(executable_->backend().create_queue(options)),
      input_count_(length(executable_->program().inputs)),
      shapes_(input_count_ + executable_->program().outputs.size()),
      addresses_(shapes_.size()),
      staging_(shapes_.size()) {}

Execution::~Execution() {
  try {
    queue_->wait();
  } catch (const Error& error) {
    log(Severity::verbose, "a context was destroyed after a failed run: {}", error.what());
  }
}

const plan::Port& Execution::port(int number) const {
  const plan::Program& program = executable_->program();
  return number < input_count_ ? program.inputs[number] : program.outputs[number - input_count_];
}

std::string Execution::port_title(int number) const {
  return format("{} {}", number < input_count_ ? "input" : "output", quote(port(number).name));
}

int Execution::port_number(const std::string& name) const {
  for (int number = 0; number < length(shapes_); ++number) {
    if (port(number).name == name) return number;
  }
  fail(ErrorCode::invalid_argument,
       "the plan has no tensor {}; its inputs are {} and its outputs {}", quote(name),
       names_of(executable_->program().inputs), names_of(executable_->program().outputs));
}

void Execution::bind(const std::string& name, const TensorView& view) {
  bind_port(port_number(name), view);
}

void Execution::bind_port(int number, const TensorView& view) {
  const auto refuse = [&](const std::string& problem) {
    fail(ErrorCode::invalid_argument, "{} {}", port_title(number), problem);
  };
  if (view.type != port(number).type.element)
    refuse(format("is {}, but the plan takes {}", view.type, port(number).type.element));
  if (view.device != executable_->device())
    refuse(format("is on {}, but the engine is on {}", view.device, executable_->device()));
  if (element_count(view.shape) > 0 && view.data == nullptr) refuse("has no memory");
  if (!is_dense(view) || !is_aligned(view.data))
    refuse(format("must be dense, and aligned to {} bytes", kCallerAlignment));
  addresses_[number] = view.data;
  if (shapes_[number] == view.shape) return;
  shapes_[number] = view.shape;
  shapes_changed_ = shapes_changed_ || number < input_count_;
}

Schedule& Execution::schedule() {
  if (!shapes_changed_) return schedules_.front();
  std::vector<Shape> shapes;
  for (int number = 0; number < input_count_; ++number) {
    if (!shapes_[number]) fail(ErrorCode::invalid_argument, "{} is missing", port_title(number));
    shapes.push_back(*shapes_[number]);
  }
  const auto known = std::ranges::find(schedules_, shapes, &Schedule::input_shapes);
  if (known != schedules_.end()) {
    schedules_.splice(schedules_.begin(), schedules_, known);
  } else {
    schedules_.emplace_front(*executable_, std::move(shapes));
    if (schedules_.size() > kMostSchedules) schedules_.pop_back();
  }
  shapes_changed_ = false;
  return schedules_.front();
}

Shape Execution::output_shape(const std::string& name) {
  const std::vector<plan::Port>& outputs = executable_->program().outputs;
  const auto found = std::ranges::find(outputs, name, &plan::Port::name);
  if (found == outputs.end())
    fail(ErrorCode::invalid_argument, "the plan has no output {}, only {}", quote(name),
         names_of(outputs));
  return schedule().output_shapes()[found - outputs.begin()];
}

void Execution::check_outputs(const Schedule& schedule) const {
  for (int number = input_count_; number < length(shapes_); ++number) {
    const Shape& needed = schedule.output_shapes()[number - input_count_];
    if (shapes_[number] == needed) continue;
    fail(ErrorCode::invalid_argument, "{} has shape {} for these inputs, but is {}",
         port_title(number), shape_text(needed),
         shapes_[number] ? "bound as " + shape_text(*shapes_[number]) : "not bound");
  }
}

void Execution::grow_arena(int64_t bytes) {
  if (arena_.bytes() > 0) queue_->wait();
  const int64_t generous =
      std::max(bytes, arena_.bytes() + arena_.bytes() / 2);  // so that growth is rare
  arena_ = {};
  try {
    arena_ = {executable_->device(), generous};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory || generous == bytes) throw;
    arena_ = {executable_->device(), bytes};
  }
}

void Execution::enqueue(Stream stream) {
  Schedule& current = schedule();
  check_outputs(current);
  const bool capturing = queue_->is_capturing(stream);
  if (current.arena_bytes() > arena_.bytes()) grow_arena(current.arena_bytes());
  if (capturing && (captured_arenas_.empty() || captured_arenas_.back().data() != arena_.data()))
    captured_arenas_.push_back(arena_);
  current.bind(arena_.data(), addresses_);

  current.run(*queue_, stream, options_.cuda_graphs && !capturing);
  // The caller may destroy its stream at any time, so only our own is ever waited for.
  if (!capturing) queue_->follow(stream);
}

void Execution::synchronize() {
  queue_->wait();
  const int tag = queue_->take_fault();
  if (tag == 0) return;
  const plan::Task& task = executable_->program().tasks.at(tag - 1);
  fail(ErrorCode::invalid_argument, "an index is out of range in the kernel for {}",
       join(transformed(task.origins, quote), ", "));
}

void* Execution::staging(int port, int64_t bytes) {
  DeviceBuffer& buffer = staging_[port];
  if (bytes > buffer.bytes())
    buffer = {executable_->device(), std::max(bytes, buffer.bytes() + buffer.bytes() / 2)};
  return buffer.data();
}

TensorView Execution::stage_input(int port, const TensorView& view) {
  const Device device = executable_->device();
  const int64_t bytes = storage_bytes(view.type, element_count(view.shape));
  if (bytes == 0) return {nullptr, view.type, view.shape, device};
  const bool dense = is_dense(view);
  if (view.data == nullptr || (view.device == device && dense && is_aligned(view.data)))
    return {view.data, view.type, view.shape, device};
  if (!dense && view.device.kind != DeviceKind::cpu)
    fail(ErrorCode::invalid_argument, "{} must be dense if it is on a GPU", port_title(port));

  const Tensor gathered =
      dense ? Tensor() : gather_strided(view.data, view.type, view.shape, view.strides);
  void* copy = staging(port, bytes);
  backend_for(device.kind == DeviceKind::cpu ? view.device : device)
      .copy(copy, dense ? view.data : gathered.data(), bytes);
  return {copy, view.type, view.shape, device};
}

std::map<std::string, Tensor> Execution::run(const std::map<std::string, TensorView>& inputs) {
  queue_->wait();
  // However this ends, nothing may stay bound to memory that the caller or the results own.
  const auto unbind = [this](void*) {
    std::ranges::fill(shapes_, std::nullopt);
    shapes_changed_ = true;
  };
  const std::unique_ptr<void, decltype(unbind)> unbind_at_exit(this, unbind);
  unbind(nullptr);
  for (const auto& [name, view] : inputs) {
    const int number = port_number(name);
    if (number >= input_count_)
      fail(ErrorCode::invalid_argument, "{} is an output, not an input", quote(name));
    bind_port(number, stage_input(number, view));
  }

  const Device device = executable_->device();
  const bool on_host = device.kind == DeviceKind::cpu;
  std::vector<Tensor> results;
  for (const Shape& shape : schedule().output_shapes()) {
    const int number = input_count_ + length(results);
    Tensor& result = results.emplace_back(uninitialized_tensor(port(number).type.element, shape));
    bind_port(number, {on_host ? result.data() : staging(number, result.bytes()), result.type(),
                       shape, device});
  }
  enqueue(queue_->stream());
  synchronize();

  std::map<std::string, Tensor> outputs;
  for (int number = input_count_; Tensor & result : results) {
    if (!on_host) executable_->backend().copy(result.data(), addresses_[number], result.bytes());
    outputs[port(number++).name] = std::move(result);
  }
  return outputs;
}

}  // namespace taut::runtime

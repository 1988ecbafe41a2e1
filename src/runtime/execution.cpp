#include "runtime/execution.h"

#include <utility>

#include "base/log.h"
#include "base/tensor.h"

namespace taut::runtime {
namespace {

constexpr std::size_t kMostSettings = 64;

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
      staging_(shapes_.size()) {
  if (!executable_->program().script.empty())
    runner_ = std::make_unique<ScriptRunner>(*executable_, *queue_, options.cuda_graphs);
}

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

Execution::Setting& Execution::setting() {
  if (!shapes_changed_) return settings_.front();
  std::vector<Shape> shapes;
  for (int number = 0; number < input_count_; ++number) {
    if (!shapes_[number]) fail(ErrorCode::invalid_argument, "{} is missing", port_title(number));
    shapes.push_back(*shapes_[number]);
  }
  const auto known = std::ranges::find(settings_, shapes, &Setting::input_shapes);
  if (known != settings_.end()) {
    settings_.splice(settings_.begin(), settings_, known);
  } else {
    Setting fresh{shapes, executable_->bind_sizes(shapes), {}, {}};
    for (const plan::Port& output : executable_->program().outputs) {
      fresh.output_shapes.push_back(transformed(output.type.shape, [&](Dim size) {
        return substitute(size, fresh.sizes).constant().value_or(-1);
      }));
    }
    if (!runner_) fresh.schedule.emplace(*executable_, 0, fresh.sizes);
    settings_.push_front(std::move(fresh));
    if (settings_.size() > kMostSettings) settings_.pop_back();
  }
  shapes_changed_ = false;
  return settings_.front();
}

int Execution::output_number(const std::string& name) const {
  const std::vector<plan::Port>& outputs = executable_->program().outputs;
  const auto found = std::ranges::find(outputs, name, &plan::Port::name);
  if (found == outputs.end())
    fail(ErrorCode::invalid_argument, "the plan has no output {}, only {}", quote(name),
         names_of(outputs));
  return static_cast<int>(found - outputs.begin());
}

Shape Execution::output_shape(const std::string& name) {
  const int number = output_number(name);
  return setting().output_shapes[number];
}

TensorView Execution::output(const std::string& name) {
  const int number = input_count_ + output_number(name);
  const DataType type = port(number).type.element;
  if (shapes_[number]) return {addresses_[number], type, *shapes_[number], executable_->device()};
  if (results_.empty())
    fail(ErrorCode::invalid_argument, "{} is not bound, and no run has made it",
         port_title(number));
  const Held& result = results_[number - input_count_];
  return {result.memory.get(), type, result.shape, executable_->device()};
}

void Execution::check_output(int number, const Shape& needed) const {
  if (shapes_[number] == needed) return;
  fail(ErrorCode::invalid_argument, "{} has shape {} for these inputs, but is {}",
       port_title(number), shape_text(needed),
       shapes_[number] ? "bound as " + shape_text(*shapes_[number]) : "not bound");
}

void Execution::run_script(Stream stream) {
  if (queue_->is_capturing(stream))
    fail(ErrorCode::unsupported,
         "a plan with branches, loops or sizes that follow from data cannot be captured");
  // The last run's memory is lent again, and that run may have been on another stream.
  queue_->wait();
  results_.clear();
  const auto inputs = transformed(axis_range(0, input_count_), [&](int number) {
    return Held{Memory(Memory(), addresses_[number]), *shapes_[number]};
  });
  try {
    results_ = runner_->run(inputs, stream);
  } catch (const Error&) {
    queue_->follow(stream);
    synchronize();  // a bad index is the likelier cause, and must not be left for the next run
    throw;
  }
  for (int number = input_count_; number < length(shapes_); ++number) {
    if (!shapes_[number]) continue;
    const Held& result = results_[number - input_count_];
    check_output(number, result.shape);
    queue_->copy(addresses_[number], result.memory.get(),
                 storage_bytes(port(number).type.element, element_count(result.shape)), stream,
                 false);
  }
  queue_->follow(stream);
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
  Setting& bound = setting();
  if (!bound.schedule) return run_script(stream);
  for (int number = input_count_; number < length(shapes_); ++number)
    check_output(number, bound.output_shapes[number - input_count_]);
  Schedule& current = *bound.schedule;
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
  std::map<std::string, Tensor> outputs;
  for (int number = input_count_; !runner_ && number < length(shapes_); ++number) {
    const Shape shape = setting().output_shapes[number - input_count_];
    Tensor& result = outputs[port(number).name] =
        uninitialized_tensor(port(number).type.element, shape);
    bind_port(number, {on_host ? result.data() : staging(number, result.bytes()), result.type(),
                       shape, device});
  }
  enqueue(queue_->stream());
  synchronize();

  for (const plan::Port& made : executable_->program().outputs) {
    const TensorView view = output(made.name);
    Tensor& result = outputs[made.name];
    if (runner_) result = uninitialized_tensor(view.type, view.shape);
    if (view.data != result.data())
      executable_->backend().copy(result.data(), view.data, result.bytes());
  }
  return outputs;
}

}  // namespace taut::runtime

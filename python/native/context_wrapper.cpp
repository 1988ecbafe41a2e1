#include "context_wrapper.h"

#include <utility>

#include "base/error.h"
#include "base/fork.h"
#include "base/lists.h"
#include "base/tensor.h"
#include "runtime/execution.h"

namespace taut::python {

ContextWrapper::Lock::Lock(ContextWrapper& wrapper, bool launches)
    : wrapper_(wrapper), lock_(wrapper.mutex_, std::defer_lock) {
  if (wrapper.is_abandoned()) runtime::fail_for_forked_run();
  if (wrapper.owner_ == std::this_thread::get_id())
    fail(ErrorCode::invalid_argument, "a context cannot be used from one of its own callbacks");
  if (SignalWatch::suits_this_thread()) signals_.emplace();
  while (!lock_.try_lock()) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    const nb::gil_scoped_release released;
    if (lock_.try_lock_for(std::chrono::milliseconds(100))) break;
  }
  if (wrapper.has_launched_ && !launches) wrapper.unbind_all();
  wrapper.owner_ = std::this_thread::get_id();
}

ContextWrapper::Lock::~Lock() { wrapper_.owner_ = std::thread::id(); }

// A child comes here, with the GIL, before each lock. So a lock that is held the first time is
// not the child's.
bool ContextWrapper::is_abandoned() {
  if (used_at_ == fork_depth()) return false;
  if (!std::unique_lock(mutex_, std::try_to_lock)) return true;
  used_at_ = fork_depth();
  return false;
}

ContextWrapper::ContextWrapper(const Engine& engine, ContextOptions options)
    : device_(engine.device()),
      inputs_(ports_of(engine.inputs())),
      outputs_(ports_of(engine.outputs())),
      context_(open(engine, std::move(options))) {
  const std::vector<TensorInfo> optional = engine.optional_inputs();
  for (Port& port : inputs_)
    port.is_optional = std::ranges::count(optional, port.info.name, &TensorInfo::name) > 0;
}

std::vector<ContextWrapper::Port> ContextWrapper::ports_of(const std::vector<TensorInfo>& infos) {
  return transformed(infos, [](const TensorInfo& info) {
    return Port{info, nb::str(info.name.data(), info.name.size()),
                nb::str(to_string(info.type).c_str())};
  });
}

Context ContextWrapper::open(const Engine& engine, ContextOptions options) {
  options.output_allocator = [this](const std::string& name, const Shape& shape, std::int64_t) {
    const nb::gil_scoped_acquire acquired;
    return make_output(
        *std::ranges::find(outputs_, name, [](const Port& port) { return port.info.name; }),
        nb::tuple(nb::cast(shape)));
  };
  return engine.create_context(options);
}

void* ContextWrapper::make_output(const Port& port, nb::handle sizes) {
  const nb::object pair = make_(port.name, sizes, port.type);
  made_[port.name] = pair[0];
  return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(pair[1]));
}

template <class Body>
Objects ContextWrapper::making_outputs(const MakeOutput& make, const Body& body) {
  Objects made;
  make_ = make;
  made_ = made;
  body();
  return made;
}

void ContextWrapper::unbind_all() {
  context_.unbind();
  bound_.clear();
  for (std::vector<Port>* ports : {&inputs_, &outputs_}) {
    for (Port& port : *ports) port.launched.reset();
  }
  has_launched_ = knows_output_shapes_ = false;
}

std::map<std::string, Array> ContextWrapper::run(const std::map<std::string, Array>& inputs) {
  return use([&](Context& context) {
    std::map<std::string, TensorView> views;
    for (const auto& [name, array] : inputs) views[name] = array.view;
    unbind_all();
    std::map<std::string, Array> outputs;
    for (const auto& [name, tensor] : context.run(views)) outputs.emplace(name, tensor);
    return outputs;
  });
}

void ContextWrapper::rebind(Port& port, const TensorView& view) {
  if (port.launched && port.launched->data == view.data && port.launched->shape == view.shape)
    return;
  context_.bind(port.info.name, view);
  port.launched = view;
}

void ContextWrapper::find_output_shapes() {
  {
    const nb::gil_scoped_release released;  // a new shape is planned here
    for (Port& port : outputs_) port.shape = context_.output_shape(port.info.name);
  }
  for (Port& port : outputs_)
    port.sizes = contains(port.shape, -1) ? nb::object() : nb::tuple(nb::cast(port.shape));
  knows_output_shapes_ = true;
}

std::optional<Objects> ContextWrapper::launch(const Objects& inputs, const ArrayAccess& access,
                                              bool waits) {
  const Lock lock(*this, true);
  access_ = access;
  return launch_locked(inputs, waits);
}

std::optional<Objects> ContextWrapper::relaunch(const Objects& inputs) {
  const Lock lock(*this, true);
  return access_ ? launch_locked(inputs, false) : std::nullopt;
}

std::optional<Objects> ContextWrapper::launch_locked(const Objects& inputs, bool waits) {
  std::size_t expected = inputs_.size();
  bool drops_a_value = false;
  for (const Port& port : inputs_) {
    if (!is_left_out(port, inputs)) continue;
    --expected;
    drops_a_value = drops_a_value || port.launched.has_value();
  }
  if (inputs.size() != expected) return std::nullopt;
  if (!has_launched_ || drops_a_value) unbind_all();
  has_launched_ = true;
  std::vector<Array> held;
  for (Port& port : inputs_) {
    if (is_left_out(port, inputs)) continue;
    const nb::object value = inputs.get(port.name, nb::none());
    if (!access_->read(value, view_, held) || !can_be_bound(view_, port.info.type, device_))
      return std::nullopt;
    if (!port.launched || port.launched->shape != view_.shape) knows_output_shapes_ = false;
    rebind(port, view_);
  }
  with_place([] { return "in an earlier call"; }, [&] { context_.check(); });
  if (!knows_output_shapes_) find_output_shapes();

  return making_outputs(access_->make, [&] {
    view_.strides.clear();
    view_.device = device_;
    for (Port& port : outputs_) {
      if (!port.sizes.is_valid()) {
        made_[port.name] = nb::none();  // keeps its place in the order
        continue;
      }
      view_.data = make_output(port, port.sizes);
      view_.type = port.info.type;
      view_.shape = port.shape;
      rebind(port, view_);
    }
    const Stream stream{reinterpret_cast<void*>(nb::cast<std::uintptr_t>(access_->stream()))};
    const nb::gil_scoped_release released;
    waits || access_->waits ? context_.execute(stream)
                            : ContextAccess::execution(context_).enqueue_or_execute(stream);
  });
}

void ContextWrapper::bind(const std::string& name, const Array& array,
                          std::optional<std::int64_t> length) {
  const Lock lock(*this);
  length ? context_.bind_state(name, array.view, *length) : context_.bind(name, array.view);
  bound_.insert_or_assign(name, array);
}

void ContextWrapper::unbind() {
  const Lock lock(*this);
  unbind_all();
}

Objects ContextWrapper::prepare(const MakeOutput& make) {
  const Lock lock(*this);
  return making_outputs(make, [&] {
    const nb::gil_scoped_release released;
    context_.prepare();
  });
}

Objects ContextWrapper::enqueue(const MakeOutput& make, std::uintptr_t stream, bool waits) {
  const Lock lock(*this);
  return making_outputs(make, [&] {
    const nb::gil_scoped_release released;
    const Stream on{reinterpret_cast<void*>(stream)};
    waits ? context_.execute(on) : context_.enqueue(on);
  });
}

Array ContextWrapper::state(const std::string& output, const std::string& input) {
  const Lock lock(*this);
  const TensorView view = context_.output(output);
  const auto storage = bound_.find(input);
  if (storage == bound_.end() || storage->second.view.data != view.data)
    fail(ErrorCode::invalid_argument, "input {} was bound anew after the run", quote(input));
  return {view, storage->second.owner};
}

void ContextWrapper::synchronize() {
  if (!is_abandoned()) use([](Context& context) { context.synchronize(); });
}

void ContextWrapper::set_memory(std::optional<Array> memory) {
  if (memory && !can_be_bound(memory->view, memory->view.type, device_))
    fail(ErrorCode::invalid_argument, "a context's memory must be dense, and on {}", device_);
  use([&](Context& context) {
    context.synchronize();  // the old memory is let go
    const TensorView view = memory ? memory->view : TensorView{.shape = {0}};
    context.set_memory(view.data, storage_bytes(view.type, element_count(view.shape)));
    memory_ = std::move(memory);
  });
}

}  // namespace taut::python

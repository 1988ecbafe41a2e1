#include "session.h"

#include <utility>

#include "base/error.h"
#include "base/lists.h"
#include "base/tensor.h"

namespace taut::python {

Session::Turn::Turn(Session& session) : session_(session) {
  if (session.user_ == std::this_thread::get_id())
    fail(ErrorCode::invalid_argument, "a context cannot be used from one of its own callbacks");
  if (!session.mutex_.try_lock()) {
    const nb::gil_scoped_release released;
    session.mutex_.lock();
  }
  session.user_ = std::this_thread::get_id();
}

Session::Turn::~Turn() {
  session_.user_ = std::thread::id();
  session_.mutex_.unlock();
}

Session::Session(const Engine& engine, ContextOptions options)
    : device_(engine.device()),
      inputs_(ports_of(engine.inputs())),
      outputs_(ports_of(engine.outputs())),
      context_(open(engine, std::move(options))) {}

std::vector<Session::Port> Session::ports_of(const std::vector<TensorInfo>& infos) {
  return transformed(infos, [](const TensorInfo& info) {
    return Port{info, nb::str(info.name.data(), info.name.size()),
                nb::str(to_string(info.type).c_str())};
  });
}

Context Session::open(const Engine& engine, ContextOptions options) {
  options.output_allocator = [this](const std::string& name, const Shape& shape, std::int64_t) {
    const nb::gil_scoped_acquire acquired;
    return make_output(
        *std::ranges::find(outputs_, name, [](const Port& port) { return port.info.name; }), shape);
  };
  return engine.create_context(options);
}

void* Session::make_output(const Port& port, const Shape& shape) {
  const nb::object pair = make_(port.name, nb::tuple(nb::cast(shape)), port.type);
  made_[port.name] = pair[0];
  return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(pair[1]));
}

template <class Body>
Objects Session::making_outputs(const MakeOutput& make, const Body& body) {
  Objects made;
  make_ = make;
  made_ = made;
  body();
  return made;
}

void Session::forget() {
  context_.unbind();
  bound_.clear();
}

std::map<std::string, Array> Session::run(const std::map<std::string, Array>& inputs) {
  return use([&](Context& context) {
    std::map<std::string, TensorView> views;
    for (const auto& [name, array] : inputs) views[name] = array.view;
    forget();
    std::map<std::string, Array> outputs;
    for (const auto& [name, tensor] : context.run(views)) outputs.emplace(name, tensor);
    return outputs;
  });
}

std::optional<Objects> Session::launch(const Objects& inputs, nb::handle kind, nb::handle expose,
                                       const MakeOutput& make, std::uintptr_t stream, bool waits) {
  if (inputs.size() != inputs_.size()) return std::nullopt;
  std::vector<Array> arrays;
  arrays.reserve(inputs_.size());
  for (const Port& port : inputs_) {
    const nb::object value = inputs.get(port.name, nb::none());
    if (!nb::isinstance(value, kind)) return std::nullopt;
    std::optional<Array> array = Array::from(expose.is_none() ? value : expose(value));
    if (!array || !array->can_be_bound(port.info.type, device_)) return std::nullopt;
    arrays.push_back(*std::move(array));
  }

  const Turn turn(*this);
  with_place([] { return "in an earlier call"; }, [&] { context_.check(); });
  if (!bound_.empty()) forget();
  const auto unbind = [](Context* context) { context->unbind(); };
  const std::unique_ptr<Context, decltype(unbind)> unbind_at_exit(&context_, unbind);
  std::vector<Shape> shapes;
  {
    const nb::gil_scoped_release released;  // a new shape is planned here
    for (int i = 0; i < length(arrays); ++i) context_.bind(inputs_[i].info.name, arrays[i].view);
    shapes = transformed(outputs_,
                         [&](const Port& port) { return context_.output_shape(port.info.name); });
  }
  return making_outputs(make, [&] {
    for (int i = 0; i < length(shapes); ++i) {
      const Port& port = outputs_[i];
      if (contains(shapes[i], -1)) {
        made_[port.name] = nb::none();  // keeps its place in the order
        continue;
      }
      context_.bind(port.info.name,
                    {make_output(port, shapes[i]), port.info.type, shapes[i], device_});
    }
    const nb::gil_scoped_release released;
    context_.enqueue({reinterpret_cast<void*>(stream)});
    if (waits) context_.synchronize();
  });
}

void Session::bind(const std::string& name, const Array& array,
                   std::optional<std::int64_t> length) {
  const Turn turn(*this);
  length ? context_.bind_state(name, array.view, *length) : context_.bind(name, array.view);
  bound_.insert_or_assign(name, array);
}

void Session::unbind() {
  const Turn turn(*this);
  forget();
}

Objects Session::prepare(const MakeOutput& make) {
  const Turn turn(*this);
  return making_outputs(make, [&] {
    const nb::gil_scoped_release released;
    context_.prepare();
  });
}

Objects Session::enqueue(const MakeOutput& make, std::uintptr_t stream) {
  const Turn turn(*this);
  return making_outputs(make, [&] {
    const nb::gil_scoped_release released;
    context_.enqueue({reinterpret_cast<void*>(stream)});
  });
}

Array Session::state(const std::string& output, const std::string& input) {
  const Turn turn(*this);
  const TensorView view = context_.output(output);
  const auto storage = bound_.find(input);
  if (storage == bound_.end() || storage->second.view.data != view.data)
    fail(ErrorCode::invalid_argument, "input {} was bound anew after the run", quote(input));
  return {view, storage->second.owner};
}

void Session::set_memory(std::optional<Array> memory) {
  if (memory && !memory->can_be_bound(memory->view.type, device_))
    fail(ErrorCode::invalid_argument, "a context's memory must be dense, and on {}", device_);
  use([&](Context& context) {
    context.synchronize();  // the old memory is let go
    const TensorView view = memory ? memory->view : TensorView{.shape = {0}};
    context.set_memory(view.data, storage_bytes(view.type, element_count(view.shape)));
    memory_ = std::move(memory);
  });
}

}  // namespace taut::python

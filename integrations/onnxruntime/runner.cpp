#include "runner.h"

#include <functional>
#include <numeric>

#include "streams.h"

namespace taut::ort {
namespace {

std::int64_t bytes_of(const TensorView& view) {
  return storage_bytes(view.type, std::accumulate(view.shape.begin(), view.shape.end(),
                                                  std::int64_t{1}, std::multiplies()));
}

std::uintptr_t address_of(const TensorView& view) {
  return reinterpret_cast<std::uintptr_t>(view.data);
}

/// ONNX Runtime's tensor for an output of that type and shape, if it wants one. It is allocated at
/// the first call, unless the caller has bound it.
std::optional<TensorView> destination(Ort::KernelContext call, std::optional<std::size_t> place,
                                      TensorView view) {
  if (!place) return std::nullopt;
  Ort::UnownedValue value = call.GetOutput(*place, view.shape);
  if (value == nullptr) return std::nullopt;
  view.data = value.GetTensorMutableRawData();
  view.device = device_of(value);
  expect_memory(view.data, bytes_of(view), view.device);
  return view;
}

}  // namespace

Runner::Runner(const Engine& engine, int threads, const Places& inputs, const Places& outputs)
    : device_(engine.device()),
      copies_(device_),
      context_(engine.create_context({.threads = threads})) {
  for (const auto& [name, place] : inputs) inputs_.push_back({name, place});
  for (const TensorInfo& info : engine.outputs()) {
    Port& output = outputs_.emplace_back(Port{info.name, std::nullopt, {.type = info.type}});
    if (outputs.contains(info.name)) output.place = outputs.at(info.name);
  }
}

void Runner::run(Ort::KernelContext call) {
  context_.unbind();
  for (Port& input : inputs_) bind_input(input, call);
  for (Port& output : outputs_) bind_output(output, call);

  const Stream callers{call.GetGPUComputeStream()};
  if (std::ranges::none_of(inputs_, &Port::is_staged)) {
    context_.execute(callers.handle != nullptr ? callers : context_.stream());
  } else {
    if (callers.handle != nullptr) copies_.follow(callers);
    for (const Port& input : inputs_) {
      if (!input.is_staged) continue;
      copies_.copy(input.view.data, call.GetInput(input.place.value()).GetTensorRawData(),
                   input.bytes);
    }
    context_.execute(copies_);
  }

  if (std::ranges::none_of(outputs_, &Port::is_staged)) return;
  for (const Port& output : outputs_) {
    if (output.is_staged) deliver(output, call);
  }
  copies_.synchronize();
}

void Runner::bind_input(Port& input, Ort::KernelContext call) {
  input.view = view_of(call.GetInput(input.place.value())).value();
  input.bytes = bytes_of(input.view);
  expect_memory(input.view.data, input.bytes, input.view.device);
  input.is_staged = !is_usable(input.view);
  if (input.is_staged) stage(input);
  context_.bind(input.name, input.view);
}

void Runner::bind_output(Port& output, Ort::KernelContext call) {
  output.view.shape = context_.output_shape(output.name);
  output.is_staged = true;
  // If its shape depends on the inputs' values, the context keeps it until that is known.
  if (std::ranges::count(output.view.shape, -1) > 0) return;
  output.bytes = bytes_of(output.view);
  std::optional<TensorView> theirs = destination(call, output.place, output.view);
  if (theirs && is_usable(*theirs) && !overlaps_input(*theirs, output.bytes)) {
    output.view = std::move(*theirs);
    output.is_staged = false;
  } else {
    stage(output);
  }
  context_.bind(output.name, output.view);
}

void Runner::deliver(const Port& output, Ort::KernelContext call) {
  const TensorView made = context_.output(output.name);
  if (const auto theirs = destination(call, output.place, made))
    copies_.copy(theirs->data, made.data, bytes_of(made));
}

bool Runner::is_usable(const TensorView& view) const {
  constexpr int kAlignment = 16;  // what `Context::bind` asks for
  return view.device == device_ && address_of(view) % kAlignment == 0;
}

bool Runner::overlaps_input(const TensorView& view, std::int64_t bytes) const {
  const std::uintptr_t begin = address_of(view), end = begin + bytes;
  return std::ranges::any_of(inputs_, [&](const Port& input) {
    return address_of(input.view) < end && begin < address_of(input.view) + input.bytes;
  });
}

void Runner::stage(Port& port) const {
  const std::int64_t bytes = port.bytes, room = port.staging.bytes();
  if (room < bytes) port.staging = DeviceBuffer(device_, std::max(bytes, room + room / 2));
  port.view.data = port.staging.data();
  port.view.device = device_;
}

}  // namespace taut::ort

#include "request.h"

#include "base/tensor.h"

namespace taut::triton {
namespace {

Device device_of(MemoryKind kind, int64_t index) {
  return kind == MemoryKind::gpu ? Device::cuda(static_cast<int>(index)) : Device::cpu();
}

Buffer input_buffer(InputHandle* input, std::uint32_t index) {
  const void* data = nullptr;
  std::uint64_t bytes = 0;
  MemoryKind kind = MemoryKind::host;
  int64_t device = 0;
  check(TRITONBACKEND_InputBuffer(input, index, &data, &bytes, &kind, &device));
  return {const_cast<void*>(data), static_cast<int64_t>(bytes), device_of(kind, device)};
}

}  // namespace

void Request::read_input(InputHandle* handle, const Model& model) {
  const char* name = nullptr;
  const int64_t* sizes = nullptr;
  std::uint32_t rank = 0, buffers = 0;
  check(TRITONBACKEND_InputProperties(handle, &name, nullptr, &sizes, &rank, nullptr, &buffers));
  // The server has checked the name, the type and the shape against the configuration.
  const Port& port = model.inputs().at(name);
  Input& input = inputs_[name];
  if (!port.is_scalar) input.shape.assign(sizes, sizes + rank);
  if (model.max_batch() > 0) rows_ = input.shape.at(0);

  int64_t given = 0;
  for (std::uint32_t index = 0; index < buffers; ++index)
    given += input.buffers.emplace_back(input_buffer(handle, index)).bytes;
  const int64_t needed = storage_bytes(port.type, element_count(input.shape));
  if (given != needed) {
    fail(ErrorCode::invalid_argument, "input {} has {} bytes, but shape {} of {} takes {}",
         quote(name), given, shape_text(input.shape), port.type, needed);
  }
  if (needed == 0) is_joinable_ = false;  // the proof of row independence leaves those out
}

void Request::read(const Model& model) {
  is_joinable_ = model.joins_requests();
  std::uint32_t count = 0;
  check(TRITONBACKEND_RequestInputCount(handle_, &count));
  for (std::uint32_t index = 0; index < count; ++index) {
    InputHandle* input = nullptr;
    check(TRITONBACKEND_RequestInputByIndex(handle_, index, &input));
    read_input(input, model);
  }
  for (const std::string& name : model.inputs_with_rows())
    is_joinable_ = is_joinable_ && inputs_.contains(name);

  check(TRITONBACKEND_RequestOutputCount(handle_, &count));
  for (std::uint32_t index = 0; index < count; ++index) {
    const char* name = nullptr;
    check(TRITONBACKEND_RequestOutputName(handle_, index, &name));
    wanted_outputs_.emplace_back(name);
  }
}

bool Request::can_join(const Request& other) const {
  const auto differ_only_in_rows = [](const auto& a, const auto& b) {
    return a.first == b.first && std::ranges::equal(std::span(a.second.shape).subspan(1),
                                                    std::span(b.second.shape).subspan(1));
  };
  return is_joinable_ && other.is_joinable_ &&
         std::ranges::equal(inputs_, other.inputs_, differ_only_in_rows);
}

Buffer Request::add_output(const std::string& name, const Port& port, const Shape& shape,
                           Device preferred) {
  const Shape sent = port.is_scalar ? Shape{1} : shape;
  // A Squeeze may change the rank from run to run, which only the server's reshaping cannot follow.
  const bool may_differ = sent.size() != port.shape.size() && !port.is_reshaped;
  if (!may_differ && !shapes_agree(sent, port.shape)) {
    fail(ErrorCode::invalid_argument, "output {} has shape {}, but the configuration says {}",
         quote(name), sent, port.shape);
  }
  if (response_ == nullptr) check(TRITONBACKEND_ResponseNew(&response_, handle_));
  OutputHandle* output = nullptr;
  check(TRITONBACKEND_ResponseOutput(response_, &output, name.c_str(), port.wire_type, sent.data(),
                                     sent.size()));
  const int64_t bytes = storage_bytes(port.type, element_count(shape));
  void* data = nullptr;
  MemoryKind kind = preferred.kind == DeviceKind::cuda ? MemoryKind::gpu : MemoryKind::host;
  int64_t device = preferred.index;
  check(TRITONBACKEND_OutputBuffer(output, &data, bytes, &kind, &device));
  if (data == nullptr && bytes > 0) {
    fail(ErrorCode::out_of_memory, "the server has no room for the {} of output {}",
         bytes_text(bytes), quote(name));
  }
  return {data, bytes, device_of(kind, device)};
}

bool Request::finish_if_cancelled() {
  bool is_cancelled = false;
  if (TRITONBACKEND_RequestIsCancelled != nullptr)
    warn_unless_ok(TRITONBACKEND_RequestIsCancelled(handle_, &is_cancelled));
  if (is_cancelled)
    finish(std::make_exception_ptr(Error(ErrorCode::cancelled, "the request was cancelled")));
  return is_cancelled;
}

void Request::finish(const std::exception_ptr& failure, const Times& times) noexcept {
  // First, so that a client that has its answer finds it in the statistics.
  warn_unless_ok(TRITONBACKEND_ModelInstanceReportStatistics(
      instance_, handle_, !failure, times.start, times.run_start, times.run_end, times.end));
  if (response_ == nullptr) warn_unless_ok(TRITONBACKEND_ResponseNew(&response_, handle_));
  if (response_ != nullptr) {
    Status status = to_status(failure);
    warn_unless_ok(
        TRITONBACKEND_ResponseSend(std::exchange(response_, nullptr), kFinalResponse, status));
    if (status != nullptr) TRITONSERVER_ErrorDelete(status);
  }
  warn_unless_ok(TRITONBACKEND_RequestRelease(std::exchange(handle_, nullptr), kReleaseAll));
}

}  // namespace taut::triton

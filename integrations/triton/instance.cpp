#include "instance.h"

#include <chrono>

#include "base/tensor.h"

namespace taut::triton {
namespace {

std::uint64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Device instance_device(InstanceHandle* instance) {
  InstanceKind kind{};
  std::int32_t index = 0;
  check(TRITONBACKEND_ModelInstanceKind(instance, &kind));
  check(TRITONBACKEND_ModelInstanceDeviceId(instance, &index));
  if (kind == InstanceKind::gpu) return Device::cuda(index);
  return kind == InstanceKind::cpu ? Device::cpu() : Device::best();
}

/// The profile that the instance's group names, if it names exactly one.
std::optional<int> only_profile(InstanceHandle* instance, int available) {
  std::uint32_t count = 0;
  check(TRITONBACKEND_ModelInstanceProfileCount(instance, &count));
  int64_t number = 0;
  for (std::uint32_t index = 0; index < count; ++index) {
    const char* name = nullptr;
    check(TRITONBACKEND_ModelInstanceProfileName(instance, index, &name));
    number = parse_count("an instance group's profile", name);
    if (number >= available) {
      fail(ErrorCode::invalid_argument, "an instance group names profile {}, but the plan has {}",
           number, available);
    }
  }
  return count == 1 ? std::optional<int>(number) : std::nullopt;
}

int64_t total_rows(std::span<Request* const> batch) {
  int64_t rows = 0;
  for (const Request* request : batch) rows += request->rows();
  return rows;
}

std::vector<std::vector<Request*>> form_batches(std::vector<Request>& requests, int64_t max_rows) {
  std::vector<std::vector<Request*>> batches;
  for (Request& request : requests) {
    if (request.is_finished()) continue;
    const auto batch = std::ranges::find_if(batches, [&](const std::vector<Request*>& members) {
      return request.can_join(*members[0]) && total_rows(members) + request.rows() <= max_rows;
    });
    (batch == batches.end() ? batches.emplace_back() : *batch).push_back(&request);
  }
  return batches;
}

}  // namespace

Instance::Instance(InstanceHandle* handle, Model& model)
    : handle_(handle),
      model_(model),
      device_(instance_device(handle)),
      stream_(device_),
      context_(model.create_context(device_,
                                    [this](const std::string& name, const Shape&, int64_t bytes) {
                                      return reserve(output_memory_[name], bytes);
                                    })) {
  context_.set_profile(only_profile(handle, model.profile_count()));
}

void Instance::execute(std::span<RequestHandle* const> handles) {
  std::vector<Request> requests =
      transformed(handles, [&](RequestHandle* handle) { return Request(handle_, handle); });
  const std::exception_ptr failure = failure_of([&] {
    for (Request& request : requests) {
      if (const auto invalid = failure_of([&] { request.read(model_); })) request.finish(invalid);
    }
    for (std::vector<Request*>& batch : form_batches(requests, model_.max_batch())) {
      // Only now, since a client may cancel while the earlier batches run.
      std::erase_if(batch, [](Request* request) { return request->finish_if_cancelled(); });
      if (!batch.empty()) serve(batch);
    }
  });
  for (Request& request : requests) {
    if (!request.is_finished()) request.finish(failure);
  }
}

void Instance::serve(Batch batch) {
  Times times{.start = now()};
  std::map<std::string, TensorView> outputs;
  const std::exception_ptr failure = failure_of([&] {
    bind_inputs(batch);
    synchronize();
    times.run_start = now();
    context_.execute(stream_);
    times.run_end = now();
    outputs = outputs_of(batch);
  });
  if (failure) {
    failure_of([&] { synchronize(); });  // a copy may still be reading a request's memory
    if (batch.size() == 1) return batch[0]->finish(failure);
    // Bisection finds the requests at fault, and answers the others.
    serve(batch.first(batch.size() / 2));
    return serve(batch.subspan(batch.size() / 2));
  }

  std::vector<std::exception_ptr> failures(batch.size());
  int64_t rows = 0;
  for (int i = 0; i < length(batch); ++i) {
    const auto first_row = batch.size() > 1 ? std::optional(rows) : std::nullopt;
    failures[i] = failure_of([&] { copy_outputs(*batch[i], outputs, first_row); });
    rows += batch[i]->rows();
  }
  if (const auto fault = failure_of([&] { synchronize(); })) std::ranges::fill(failures, fault);
  times.end = now();
  warn_unless_ok(TRITONBACKEND_ModelInstanceReportBatchStatistics(
      handle_, rows, times.start, times.run_start, times.run_end, times.end));
  for (int i = 0; i < length(batch); ++i) batch[i]->finish(failures[i], times);
}

void Instance::bind_inputs(Batch batch) {
  context_.unbind();  // so that an input which is left out gets its default
  for (const auto& [name, first] : batch[0]->inputs()) {
    Shape shape = first.shape;
    if (batch.size() > 1) shape[0] = total_rows(batch);
    const DataType type = model_.inputs().at(name).type;
    void* memory = reserve(input_memory_[name], storage_bytes(type, element_count(shape)));
    context_.bind(name, {memory, type, shape, device_});

    auto* to = static_cast<std::byte*>(memory);
    for (const Request* request : batch) {
      for (const Buffer& from : request->inputs().at(name).buffers) {
        stream_for(from.device).copy(to, from.data, from.bytes);
        to += from.bytes;
      }
    }
  }
}

std::map<std::string, TensorView> Instance::outputs_of(Batch batch) {
  std::map<std::string, TensorView> outputs;
  for (const auto& [name, port] : model_.outputs()) {
    const Shape& shape = (outputs[name] = context_.output(name)).shape;
    // Only `assume_independent_rows` can bring this about.
    if (batch.size() > 1 && (shape.empty() || shape[0] != total_rows(batch)))
      fail(ErrorCode::unsupported, "output {} cannot be split among requests", quote(name));
  }
  return outputs;
}

void Instance::copy_outputs(Request& request, const std::map<std::string, TensorView>& outputs,
                            std::optional<int64_t> first_row) {
  for (const std::string& name : request.wanted_outputs()) {
    const TensorView& output = outputs.at(name);
    Shape shape = output.shape;
    if (first_row) shape[0] = request.rows();
    const Buffer to = request.add_output(name, model_.outputs().at(name), shape, device_);
    if (to.bytes == 0) continue;
    const int64_t offset = first_row ? to.bytes / request.rows() * *first_row : 0;
    stream_for(to.device).copy(to.data, static_cast<std::byte*>(output.data) + offset, to.bytes);
  }
}

void* Instance::reserve(DeviceBuffer& memory, int64_t bytes) const {
  if (memory.data() == nullptr || memory.bytes() < bytes)
    memory = DeviceBuffer(device_, std::max({bytes, memory.bytes() * 3 / 2, int64_t{1}}));
  return memory.data();
}

const DeviceStream& Instance::stream_for(Device other) {
  if (device_.kind == DeviceKind::cuda || other.kind == DeviceKind::cpu) return stream_;
  return gpu_streams_.try_emplace(other.index, other).first->second;
}

void Instance::synchronize() const {
  stream_.synchronize();
  for (const auto& entry : gpu_streams_) entry.second.synchronize();
}

}  // namespace taut::triton

#include "runtime/loaded_weights.h"

#include <utility>

#include "base/log.h"
#include "base/parallel.h"
#include "base/tensor.h"

namespace taut::runtime {
namespace {

/// In the layout that kernels expect, and as well aligned as a caller's buffer.
Tensor laid_out(const Tensor& weight, const ir::Type& type) {
  if (type.order.empty() && is_aligned(weight.data(), kCallerAlignment)) return weight;
  return transposed(weight.reshaped(evaluate(type.shape, {})), type.memory_order());
}

Memory allocate_for_weights(Device device, const Allocator& allocator, int64_t bytes) {
  try {
    return make_allocator(device, allocator)(bytes);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    fail(error.code(), "{}; a weight budget (--weight-budget) keeps some weights in host memory",
         error.what());
  }
}

}  // namespace

bool looks_up_rows(const plan::Task& task) {
  return task.multiplications == 0 &&
         (" " + task.operations + " ").find(" gather ") != std::string::npos;
}

LoadedWeights::Form LoadedWeights::form_of(const plan::Task& task, int variant, int operand) const {
  // Each step of a variant is given every buffer, but none reads what another has packed.
  for (const auto& kernel : kernels_[task.routine][variant]) {
    if (kernel->packed_buffer() == operand) return {task.reads[operand], kernel.get()};
  }
  return {task.reads[operand], nullptr};
}

const LoadedWeights::Weight* LoadedWeights::find(const plan::Task& task, int variant,
                                                 int operand) const {
  if (program_.buffers[task.reads[operand]].role != plan::Buffer::Role::weight) return nullptr;
  return &weights_[numbers_.at(form_of(task, variant, operand))];
}

std::vector<std::vector<int>> LoadedWeights::list_weights() {
  std::vector<std::vector<int>> steps;
  for (const plan::Task& task : program_.tasks) {
    for (int variant = 0; variant < length(kernels_[task.routine]); ++variant) {
      std::vector<int> own;
      for (int operand = 0; operand < length(task.reads); ++operand) {
        const plan::Buffer& buffer = program_.buffers[task.reads[operand]];
        if (buffer.role != plan::Buffer::Role::weight) continue;
        const auto [entry, is_new] =
            numbers_.emplace(form_of(task, variant, operand), length(forms_));
        own.push_back(entry->second);
        if (!is_new) continue;
        forms_.push_back(entry->first);
        weights_.push_back(
            {nullptr, round_up(evaluate(buffer.type.bytes(), {}), kBufferAlignment)});
        memory_.total += weights_.back().bytes;
      }
      if (!own.empty() && !looks_up_rows(task)) steps.push_back(std::move(own));
    }
  }
  return steps;
}

void LoadedWeights::load(const std::vector<Tensor>& contents, Device device,
                         const Allocator& allocator, const WeightBudget& budget) {
  using Kind = WeightBudget::Kind;
  check_budget(budget);
  const std::vector<std::vector<int>> steps = list_weights();
  if (device.kind == DeviceKind::cpu) {
    if (budget.kind == Kind::bytes || budget.kind == Kind::percent)
      log(Severity::info,
          "a weight budget has no effect on the CPU, which has no memory of its own");
    return fill(contents, device, allocator);
  }
  const int64_t allowed = budget_bytes(budget, memory_.total, backend_for(device));
  const WeightDivision division = divide_weights(
      transformed(weights_, [](const Weight& x) { return x.bytes; }), steps, allowed);
  for (int i = 0; i < length(weights_); ++i) weights_[i].is_streamed = !division.is_resident[i];
  slots_ = division.slots;
  fill(contents, device, allocator);
  if (!is_streaming()) return;
  log(Severity::verbose,
      "{} of {} of weights stay on the device, and a context has {} for the rest",
      bytes_text(memory_.resident), bytes_text(memory_.total), bytes_text(memory_.staging));
  if (allowed > 0 && memory_.staging > allowed) {
    log(Severity::warning, "the weight budget is {}, but one step needs {}, which is what it gets",
        bytes_text(allowed), bytes_text(memory_.staging));
  }
}

void LoadedWeights::load_beside(const LoadedWeights& original, int portable,
                                const std::vector<Tensor>& contents, Device device,
                                const Allocator& allocator) {
  std::multimap<int, std::pair<const ir::Type*, const Weight*>> loaded;
  for (const auto& [form, number] : original.numbers_) {
    const plan::Buffer& buffer = original.program_.buffers[form.first];
    if (form.second == nullptr && buffer.index < portable)
      loaded.emplace(buffer.index, std::pair(&buffer.type, &original.weights_[number]));
  }
  const std::vector<std::vector<int>> steps = list_weights();
  for (int i = 0; i < length(weights_); ++i) {
    const plan::Buffer& buffer = program_.buffers[forms_[i].first];
    weights_[i].is_streamed = original.is_streaming();
    for (auto [next, end] = loaded.equal_range(buffer.index); next != end; ++next) {
      if (forms_[i].second == nullptr && *next->second.first == buffer.type)
        weights_[i] = *next->second.second;
    }
  }
  if (original.is_streaming()) slots_ = {std::max(original.slots_.count, 1), original.slots_.bytes};
  for (const auto& step : steps) {
    int64_t bytes = 0;
    for (const int i : step) bytes += weights_[i].is_streamed ? weights_[i].bytes : 0;
    slots_.bytes = std::max(slots_.bytes, bytes);
  }
  fill(contents, device, allocator);
}

void LoadedWeights::fill(const std::vector<Tensor>& contents, Device device,
                         const Allocator& allocator) {
  // For a GPU the weights share two allocations, since each takes time and is rounded up.
  const bool on_host = device.kind == DeviceKind::cpu;
  const Backend& backend = backend_for(device);
  std::vector<std::pair<int, int64_t>> places;
  int64_t resident = 0, streamed = 0;
  for (int i = 0; i < length(weights_); ++i) {
    const Weight& weight = weights_[i];
    if (!weight.is_streamed) memory_.resident += weight.bytes;
    if (weight.memory) continue;
    int64_t& end = weight.is_streamed ? streamed : resident;
    places.emplace_back(i, std::exchange(end, end + weight.bytes));
  }
  memory_.staging = slots_.count * slots_.bytes;
  const Memory on_device = on_host ? nullptr : allocate_for_weights(device, allocator, resident);
  const Memory pinned = streamed > 0 ? backend.allocate_pinned(streamed) : nullptr;
  parallel_each(length(places), [&](int64_t i) {
    const auto [number, offset] = places[i];
    const auto [buffer_number, packer] = forms_[number];
    Weight& weight = weights_[number];
    const plan::Buffer& buffer = program_.buffers[buffer_number];
    const auto dense = std::make_shared<Tensor>(laid_out(contents.at(buffer.index), buffer.type));
    const Memory form =
        packer != nullptr ? packer->pack(dense->data()) : Memory(dense, dense->data());
    const Memory& pool = weight.is_streamed ? pinned : on_device;
    weight.memory = on_host ? form : Memory(pool, offset_by(pool.get(), offset));
    weight.pool = pool.get();
    if (weight.is_streamed) {
      std::copy_n(static_cast<const char*>(form.get()), dense->bytes(),
                  static_cast<char*>(weight.memory.get()));
    } else if (!on_host) {
      backend.copy(weight.memory.get(), form.get(), dense->bytes());
    }
  });
}

}  // namespace taut::runtime

#include "builder/tuning/trial.h"

#include <cmath>
#include <limits>
#include <random>

#include "base/tensor.h"
#include "builder/chains.h"
#include "builder/tuning/sparsity.h"
#include "codegen/lower.h"
#include "ir/composites/grouped_matmul.h"
#include "ir/composites/rnn.h"
#include "ir/match.h"

namespace taut::builder {

using runtime::offset_by;

Tensor trial_pattern(DataType type, int seed, float largest) {
  constexpr int64_t kLength = 16381;  // a prime, so that no stride sees one value throughout
  if (!is_float(type) && !is_quantized(type)) return {type, {kLength}};  // they may be indices
  const float limit = is_float(type) ? largest : 128;
  std::minstd_rand engine(seed + 1);
  std::uniform_real_distribution<float> uniform(-limit, limit);
  std::vector<float> values(kLength);
  std::ranges::generate(values, [&] { return uniform(engine); });
  return Tensor({kLength}, values).cast(type);
}

Tensor trial_operand(const ir::op::Fusion& fusion, int position) {
  const ir::Value input = fusion.region->inputs()[position];
  const ir::Value anchor = codegen::find_anchor(fusion);
  // With zeros, every row would choose the same expert.
  if (is_usual_grouped_matmul(anchor) && view_base(anchor.operand(2)) == input) {
    const Tensor zeros = trial_pattern(input.element(), position);
    std::vector<int64_t> experts(zeros.count());
    std::minstd_rand engine(position + 1);
    std::uniform_int_distribution<int64_t> uniform(0, anchor.operand(1).size(0).offset() - 1);
    std::ranges::generate(experts, [&] { return uniform(engine); });
    return {zeros.shape(), experts};
  }
  // A bias for each key is a padding mask, and most of that is 0, which kernels skip.
  if (ir::is_any<ir::op::Attention>(anchor) &&
      length(anchor.node().operands) > ir::op::Attention::kBias) {
    const ir::Value bias = anchor.operand(ir::op::Attention::kBias);
    if (view_base(bias) == input && bias.size(1) == 1 && bias.size(2) == 1)
      return {input.element(), {1}};
  }
  float largest = 1;
  if (const auto* rnn = anchor.as<ir::op::Rnn>()) {
    for (const ir::Value weights : permuted(anchor.node().operands, rnn->matmul_operands())) {
      if (view_base(weights) == input)
        largest =
            0.5F / std::sqrt(static_cast<float>(std::max<int64_t>(optimum(weights.size(0)), 1)));
    }
  }
  return trial_pattern(input.element(), position, largest);
}

Tensor trial_poison(DataType type) {
  return scalar_tensor(type, is_float(type) ? std::numeric_limits<double>::quiet_NaN()
                                            : (is_quantized(type) ? 0 : 77));
}

/// By doubling, so that little crosses from the host.
void repeat_pattern(const runtime::Backend& backend, void* start, int64_t bytes,
                    const Tensor& pattern) {
  int64_t filled = std::min(pattern.bytes(), bytes);
  backend.copy(start, pattern.data(), filled);
  for (; filled < bytes; filled *= 2)
    backend.copy(offset_by(start, filled), start, std::min(filled, bytes - filled));
}

Trial::Trial(const runtime::Backend& backend, const Problem& problem, int weight_copies,
             const std::vector<Tensor>& operands)
    : backend_(backend),
      sizes_(problem.sizes),
      weight_copies_(weight_copies),
      operand_count_(length(problem.is_weight)) {
  constexpr int64_t kLargestCopied = 32 << 20;  // anything larger evicts itself from the cache
  for (int i = 0; i < operand_count_; ++i) {
    const ir::Type& type = problem.fusion.region->inputs()[i].type();
    const bool copied = problem.is_weight[i] && evaluate(type.bytes(), sizes_) <= kLargestCopied;
    Tensor contents = operands.empty() ? trial_operand(problem.fusion, i) : operands[i];
    if (operands.empty() && i == problem.sparse_operand) {
      contents = with_sparse_pattern(
          gather_strided(contents.data(), contents.type(), {contents.count() / 4 * 4}, {1}));
    }
    fill(buffers_.emplace_back(make_buffer(type, copied ? weight_copies : 1)), contents);
  }
  for (const ir::op::Destination& destination : problem.fusion.destinations)
    buffers_.push_back(make_buffer(destination.type, 1));
}

Trial::Buffer Trial::make_buffer(const ir::Type& type, int copies) const {
  Buffer buffer{type.element, evaluate(type.count(), sizes_), copies, nullptr};
  buffer.memory = backend_.allocate(
      copies == 1 ? buffer.bytes() : copies * round_up(buffer.bytes(), runtime::kBufferAlignment));
  return buffer;
}

void Trial::fill(const Buffer& buffer, const Tensor& pattern) const {
  void* start = buffer.memory.get();
  repeat_pattern(backend_, start, buffer.bytes(), pattern);
  for (int copy = 1; copy < buffer.copies; ++copy)
    backend_.copy(buffer.copy(copy), start, buffer.bytes());
}

Trial::Buffer Trial::packed_by(const runtime::Kernel& kernel, Buffer buffer) const {
  Tensor contents = uninitialized_tensor(buffer.type, {buffer.count});
  backend_.copy(contents.data(), buffer.memory.get(), contents.bytes());
  const runtime::Memory form = kernel.pack(contents.data());
  if (backend_.info().architecture == "cpu") return {buffer.type, buffer.count, 1, form};
  buffer.memory =
      backend_.allocate(buffer.copies * round_up(buffer.bytes(), runtime::kBufferAlignment));
  for (int copy = 0; copy < buffer.copies; ++copy)
    backend_.copy(buffer.copy(copy), copy == 0 ? form.get() : buffer.copy(0), buffer.bytes());
  return buffer;
}

runtime::Memory Trial::temporary(int number, int64_t bytes) {
  temporaries_.resize(std::max(length(temporaries_), number + 1));
  if (bytes > temporaries_[number].first) temporaries_[number] = {bytes, backend_.allocate(bytes)};
  return temporaries_[number].second;
}

Trial::LoadedVariant Trial::load(const plan::Variant& variant) {
  LoadedVariant loaded;
  add_steps(variant, buffers_, loaded);
  return loaded;
}

Trial::LoadedVariant Trial::load_links(const Problem& chain) {
  LoadedVariant loaded;
  std::vector<Buffer> buffers = buffers_;
  for (const ir::Value intermediate : intermediates_of(chain.fusion))
    loaded.memory_.push_back(buffers.emplace_back(make_buffer(intermediate.type(), 1)).memory);
  for (int i = 0; const Link& link : links_of(chain))
    add_steps(chain.link_variants[i++], permuted(buffers, link.buffers), loaded);
  return loaded;
}

void Trial::add_steps(const plan::Variant& variant, const std::vector<Buffer>& buffers,
                      LoadedVariant& loaded) {
  const auto keep = [&](runtime::Memory memory) {
    return loaded.memory_.emplace_back(std::move(memory)).get();
  };
  std::vector<void*> scratch;
  for (const Dim& bytes : variant.scratch_bytes)
    scratch.push_back(keep(temporary(1 + length(scratch), evaluate(bytes, sizes_))));

  loaded.runs_.resize(weight_copies_);
  for (const plan::Step& step : variant.steps) {
    const runtime::Kernel& kernel = *loaded.kernels_.emplace_back(backend_.load(step));
    const runtime::Launch& launch = *loaded.launches_.emplace_back(kernel.prepare(sizes_));
    void* workspace = keep(temporary(0, launch.workspace_bytes()));
    Buffer packed{};
    if (const auto slot = kernel.packed_buffer()) {
      packed = packed_by(kernel, buffers[*slot]);
      keep(packed.memory);
    }
    for (int copy = 0; copy < weight_copies_; ++copy) {
      std::vector<void*> addresses = concatenated(
          transformed(buffers, [&](const Buffer& buffer) { return buffer.copy(copy); }), scratch);
      if (const auto slot = kernel.packed_buffer()) addresses[*slot] = packed.copy(copy);
      loaded.runs_[copy].push_back({&launch, std::move(addresses), workspace, 1});
    }
  }
}

std::vector<runtime::Call> Trial::LoadedVariant::calls(int repetitions) const {
  std::vector<runtime::Call> all;
  for (int i = 0; i < repetitions; ++i) all = concatenated(std::move(all), runs_[i % runs_.size()]);
  return all;
}

bool Trial::LoadedVariant::reverse() {
  for (std::vector<runtime::Call>& run : runs_) {
    for (runtime::Call& call : run) call.is_reversed = !call.is_reversed;
  }
  return std::ranges::any_of(launches_, [](const auto& launch) { return launch->can_reverse(); });
}

std::vector<Tensor> Trial::results_of(const LoadedVariant& loaded, runtime::Queue& queue,
                                      int64_t most_elements) {
  const std::vector<Buffer> results = sublist(buffers_, operand_count_, length(buffers_));
  for (const Buffer& result : results) {
    const Tensor poison = trial_poison(result.type);
    fill(result, gather_strided(poison.data(), result.type, {1 << 16}, {0}));
  }
  queue.run(loaded.calls(1), queue.stream());
  queue.wait();

  return transformed(results, [&](const Buffer& result) {
    const int64_t pieces = result.count > most_elements ? 8 : 1;
    const int64_t piece = std::min(result.count, most_elements / pieces);
    Tensor sample = uninitialized_tensor(result.type, {pieces * piece});
    for (int64_t i = 0; i < pieces; ++i) {
      const int64_t first = i == 0 ? 0 : (result.count - piece) * i / (pieces - 1);
      backend_.copy(offset_by(sample.data(), storage_bytes(result.type, i * piece)),
                    offset_by(result.memory.get(), storage_bytes(result.type, first)),
                    storage_bytes(result.type, piece));
    }
    return sample;
  });
}

}  // namespace taut::builder

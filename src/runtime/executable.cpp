#include "runtime/executable.h"

#include "base/log.h"
#include "base/parallel.h"
#include "base/tensor.h"
#include "runtime/widener.h"

namespace taut::runtime {
namespace {

using Role = plan::Buffer::Role;

const Kernel* packer(const Kernel& kernel, int slot) {
  return kernel.packed_buffer() == slot ? &kernel : nullptr;
}

/// In the layout that kernels expect, and as well aligned as a caller's buffer.
Tensor laid_out(const Tensor& weight, const ir::Type& type) {
  if (type.order.empty() && is_aligned(weight.data(), kCallerAlignment)) return weight;
  return transposed(weight.reshaped(evaluate(type.shape, {})), type.memory_order());
}

bool is_refusal(const Error& error) {
  return error.code() == ErrorCode::unsupported || error.code() == ErrorCode::device_unavailable;
}

/// Stands for a step that a library would not load, so that schedules take its fallback.
class RefusedKernel : public Kernel {
 public:
  explicit RefusedKernel(const Error& error) : code_(error.code()), message_(error.what()) {}
  std::unique_ptr<Launch> prepare(const Bindings& /*sizes*/) const override {
    throw Error(code_, message_);
  }

 private:
  ErrorCode code_;
  std::string message_;
};

std::unique_ptr<Kernel> load_kernel(const Backend& backend, const plan::Step& step,
                                    bool has_fallback) {
  try {
    std::unique_ptr<Kernel> kernel = backend.load(step);
    kernel->warm_up();
    return kernel;
  } catch (const Error& error) {
    if (!has_fallback || !is_refusal(error)) throw;
    return std::make_unique<RefusedKernel>(error);
  }
}

}  // namespace

const plan::TargetSection* find_target(const plan::Contents& contents, const Backend& backend) {
  const plan::TargetSection* best = nullptr;
  for (const plan::TargetSection& target : contents.targets) {
    const bool usable = target.is_current() && backend.runs(target.architecture);
    if (usable && (best == nullptr || target.architecture > best->architecture)) best = &target;
  }
  return best;
}

Executable::Executable(const plan::Contents& contents, Device device, Allocator allocator)
    : device_(device),
      backend_(backend_for(device)),
      allocator_(std::move(allocator)),
      profiles_(contents.profiles) {
  if (contents.is_stripped()) {
    fail(ErrorCode::incompatible_plan,
         "the plan is stripped of its weights; `taut refit PLAN MODEL -o PLAN` puts them in");
  }
  const plan::TargetSection* target = find_target(contents, backend_);
  if (target == nullptr) {
    fail(ErrorCode::incompatible_plan,
         "the plan has no code for {} ({}) from this release of Taut; `taut build PLAN -o PLAN "
         "--device {}` adds it",
         backend_.info().name, backend_.info().architecture, device);
  }
  ranks_ = contents.ranks;
  defaults_ = Defaults(contents, device, allocator_);
  squeezed_axes_ = contents.squeezed_axes;
  program_ = from_bytes<plan::Program>(target->program);
  load_kernels();
  load_weights(concatenated(contents.weights, target->weights));
  widener_ = Widener::make(contents, *this);
}

Executable::Executable(const Executable& original, const std::vector<Tensor>& portable_weights,
                       const plan::TargetSection& target)
    : device_(original.device_),
      backend_(original.backend_),
      allocator_(original.allocator_),
      profiles_(original.profiles_),
      ranks_(original.ranks_),
      program_(from_bytes<plan::Program>(target.program)) {
  squeezed_axes_ = original.squeezed_axes_;
  std::multimap<int, std::pair<const ir::Type*, Memory>> loaded;
  for (const auto& [key, memory] : original.weights_) {
    const plan::Buffer& buffer = original.program_.buffers[key.first];
    if (key.second == nullptr && buffer.index < length(portable_weights))
      loaded.emplace(buffer.index, std::pair(&buffer.type, memory));
  }
  load_kernels();
  load_weights(concatenated(portable_weights, target.weights), [&](const plan::Buffer& buffer) {
    for (auto [next, end] = loaded.equal_range(buffer.index); next != end; ++next) {
      if (*next->second.first == buffer.type) return next->second.second;
    }
    return Memory();
  });
}

Executable::~Executable() = default;

Executable::Executable(plan::Program program, const std::vector<Tensor>& weights, Device device)
    : device_(device), backend_(backend_for(device)), program_(std::move(program)) {
  load_kernels();
  load_weights(weights);
}

void Executable::load_kernels() {
  for (const plan::Task& task : program_.tasks)
    labels_.push_back(format("step {}: {}", labels_.size(), task.operations));
  struct Job {
    const plan::Step* step;
    bool has_fallback;
    std::unique_ptr<Kernel>* slot;
  };
  std::vector<Job> jobs;
  kernels_.reserve(program_.routines.size());
  for (const plan::Routine& routine : program_.routines) {
    auto& variants = kernels_.emplace_back(length(routine.variants));
    for (int variant = 0; variant < length(routine.variants); ++variant) {
      const std::vector<plan::Step>& steps = routine.variants[variant].steps;
      variants[variant].resize(steps.size());
      for (std::size_t i = 0; i < steps.size(); ++i)
        jobs.push_back(
            {&steps[i], routine.fallback_after(variant).has_value(), &variants[variant][i]});
    }
  }
  parallel_each(length(jobs), [&](int64_t i) {
    *jobs[i].slot = load_kernel(backend_, *jobs[i].step, jobs[i].has_fallback);
  });
}

std::optional<int> Executable::fallback_for(const plan::Task& task, int variant,
                                            const Error& error) const {
  const plan::Routine& routine = program_.routines[task.routine];
  const std::optional<int> next = routine.fallback_after(variant);
  if (!next || !is_refusal(error)) return std::nullopt;
  log(has_fallen_back_.exchange(true) ? Severity::verbose : Severity::warning,
      "{}; so {} falls back on {}, and other steps may too. To tune the plan for this machine, run "
      "`taut build PLAN -o PLAN`",
      error.what(), describe_result(program_, task), quote(routine.variants[*next].name));
  return next;
}

void Executable::load_weights(const std::vector<Tensor>& weights,
                              const std::function<Memory(const plan::Buffer&)>& find_loaded) {
  for (const plan::Task& task : program_.tasks) {
    for (const auto& variant : kernels_[task.routine]) {
      // Each step of a variant is given every buffer, but none reads what another has packed.
      for (int slot = 0; slot < length(task.reads); ++slot) {
        if (program_.buffers[task.reads[slot]].role != Role::weight) continue;
        const auto packs = std::ranges::find_if(
            variant, [&](const auto& kernel) { return packer(*kernel, slot) != nullptr; });
        weights_[{task.reads[slot], packs != variant.end() ? packs->get() : nullptr}];
      }
    }
  }

  // On a GPU the weights share one allocation, since each takes time and is rounded up.
  const bool on_host = device_.kind == DeviceKind::cpu;
  std::vector<std::pair<decltype(weights_)::value_type*, int64_t>> places;
  int64_t total = 0;
  for (auto& entry : weights_) {
    if (find_loaded && entry.first.second == nullptr)
      entry.second = find_loaded(program_.buffers[entry.first.first]);
    if (entry.second) continue;
    places.emplace_back(&entry, total);
    total +=
        round_up(evaluate(program_.buffers[entry.first.first].type.bytes(), {}), kBufferAlignment);
  }
  const Memory pool = on_host ? nullptr : make_allocator(device_, allocator_)(total);
  parallel_each(length(places), [&](int64_t i) {
    auto& [key, memory] = *places[i].first;
    const plan::Buffer& buffer = program_.buffers[key.first];
    const auto contents = std::make_shared<Tensor>(laid_out(weights.at(buffer.index), buffer.type));
    const Memory form = key.second != nullptr ? key.second->pack(contents->data())
                                              : Memory(contents, contents->data());
    memory = on_host ? form : Memory(pool, offset_by(pool.get(), places[i].second));
    if (!on_host) backend_.copy(memory.get(), form.get(), contents->bytes());
  });
}

void* Executable::weight(int buffer, const Kernel& kernel, int slot) const {
  const auto found = weights_.find({buffer, packer(kernel, slot)});
  return found != weights_.end() ? found->second.get() : nullptr;
}

}  // namespace taut::runtime

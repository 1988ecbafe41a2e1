#include "runtime/executable.h"

#include "base/log.h"
#include "base/parallel.h"
#include "runtime/widener.h"

namespace taut::runtime {
namespace {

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

Executable::Executable(const plan::Contents& contents, Device device, const EngineOptions& options)
    : device_(device),
      backend_(backend_for(device)),
      allocator_(options.allocator),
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
  weights_.load(concatenated(contents.weights, target->weights), device, allocator_,
                options.weight_budget);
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
  load_kernels();
  weights_.load_beside(original.weights_, length(portable_weights),
                       concatenated(portable_weights, target.weights), device_, allocator_);
}

Executable::~Executable() = default;

Executable::Executable(plan::Program program, const std::vector<Tensor>& weights, Device device)
    : device_(device), backend_(backend_for(device)), program_(std::move(program)) {
  load_kernels();
  weights_.load(weights, device, {}, {});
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

}  // namespace taut::runtime

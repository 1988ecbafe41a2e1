#include "tensorrt/engine.h"

#include <taut/builder.h>

#include <utility>

#include "base/log.h"
#include "builder/tuning/timing_cache.h"
#include "plan/access.h"
#include "runtime/executable.h"
#include "tensorrt/types.h"

namespace taut::tensorrt {
namespace {

[[noreturn]] void refuse_stripped() {
  fail(ErrorCode::invalid_argument, "the engine is stripped of its weights; refit it first");
}

}  // namespace

LoadedPlan::LoadedPlan(Plan plan, Device device)
    : plan_(plan),
      device_(device),
      tensors_(concatenated(plan.inputs(), plan.outputs())),
      input_count_(length(plan.inputs())),
      profiles_(plan.profiles()) {
  if (!plan.states().empty() || plan.ranks() > 1)
    fail(ErrorCode::unsupported, "a plan with states or ranks runs only through Taut's own API");
  for (const TensorInfo& tensor : tensors_) {
    if (from_tensorrt(to_tensorrt(tensor.type)) == tensor.type) continue;
    fail(ErrorCode::unsupported, "tensor {} is {}, which TensorRT's interface has no type for",
         quote(tensor.name), tensor.type);
  }
  load(std::move(plan));
}

void LoadedPlan::load(Plan plan) {
  const auto find_code = [&] {
    return runtime::find_target(PlanAccess::contents(plan), runtime::backend_for(device_));
  };
  if (!plan.is_stripped()) {
    if (find_code() == nullptr) {
      log(Severity::warning, "the plan has no code for {} ({}), so Taut builds that now",
          query_device(device_).name, device_);
      plan = Builder(device_).retarget(plan, {.timing_cache = builder::default_timing_cache()});
    }
    load_engine(plan);
  }
  if (const auto* code = find_code()) program_ = from_bytes<plan::Program>(code->program);
  plan_ = std::move(plan);
}

/// TensorRT's programs set a budget only once they have the engine, so loading must get that far.
void LoadedPlan::load_engine(const Plan& plan) {
  try {
    engine_ = std::make_shared<Engine>(plan, device_, EngineOptions{.weight_budget = budget_});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory || budget_.kind != WeightBudget::Kind::all ||
        device_.kind == DeviceKind::cpu)
      throw;
    engine_ = std::make_shared<Engine>(
        plan, device_, EngineOptions{.weight_budget = {WeightBudget::Kind::automatic}});
    const WeightMemory memory = engine_->weight_memory();
    budget_ = {WeightBudget::Kind::bytes, static_cast<double>(memory.resident + memory.staging)};
    log(Severity::warning,
        "the weights take {}, which does not fit, so they are streamed within {}",
        bytes_text(memory.total), bytes_text(weight_budget()));
  }
}

WeightMemory LoadedPlan::streamable_weights() const {
  return device_.kind == DeviceKind::cpu ? WeightMemory() : engine()->weight_memory();
}

int64_t LoadedPlan::automatic_weight_budget() const {
  const WeightMemory memory = streamable_weights();
  const int64_t free = runtime::backend_for(device_).free_bytes();
  return memory.total == 0 ? 0 : runtime::automatic_budget(memory.total, free + memory.resident);
}

int64_t LoadedPlan::weight_budget() const {
  const int64_t total = streamable_weights().total;
  return runtime::budget_bytes(budget_, total, runtime::backend_for(device_));
}

void LoadedPlan::set_weight_budget(int64_t bytes) {
  const WeightBudget wanted{WeightBudget::Kind::bytes, static_cast<double>(bytes)};
  runtime::check_budget(wanted);
  if (device_.kind == DeviceKind::cpu)
    return log(Severity::warning, "a weight streaming budget has no effect on the CPU");
  if (std::min(bytes, streamable_weights().total) == weight_budget()) return;
  if (engine_.use_count() > 1)
    fail(ErrorCode::invalid_argument,
         "the weight streaming budget cannot change while the engine has contexts");
  engine_.reset();  // the GPU may not hold both
  const WeightBudget old = std::exchange(budget_, wanted);
  try {
    load_engine(plan_);
  } catch (const Error&) {
    budget_ = old;
    load_engine(plan_);
    throw;
  }
}

const std::shared_ptr<const Engine>& LoadedPlan::engine() const {
  if (!engine_) refuse_stripped();
  return engine_;
}

const plan::Program& LoadedPlan::program() const {
  if (!program_) refuse_stripped();
  return *program_;
}

int LoadedPlan::number_of(std::string_view name) const {
  const auto found = std::ranges::find(tensors_, name, &TensorInfo::name);
  if (found != tensors_.end()) return static_cast<int>(found - tensors_.begin());
  fail(ErrorCode::invalid_argument, "the engine has no tensor {}, only {}", quote(name),
       join(transformed(tensors_, [](const TensorInfo& x) { return quote(x.name); }), ", "));
}

void LoadedPlan::expect_profile(int profile) const {
  if (profile >= 0 && profile < profile_count()) return;
  fail(ErrorCode::invalid_argument, "there is no optimization profile {}: the engine has {}",
       profile, profile_count());
}

ShapeRange LoadedPlan::shape_range(int input, int profile) const {
  expect_profile(profile);
  const TensorInfo& tensor = tensors_[input];
  if (input >= input_count_)
    fail(ErrorCode::invalid_argument, "{} is an output, not an input", quote(tensor.name));
  if (!profiles_.empty() && profiles_[profile].contains(tensor.name))
    return profiles_[profile].at(tensor.name);
  if (!contains(tensor.shape, -1)) return ShapeRange::fixed(tensor.shape);
  const Dims& sizes = program().inputs[input].type.shape;
  return {transformed(sizes, [](Dim size) { return size.min(); }), transformed(sizes, optimum),
          transformed(sizes, [](Dim size) { return size.max(); })};
}

int64_t LoadedPlan::memory_bytes(int profile) const {
  std::map<std::string, Shape> largest;
  for (int input = 0; input < input_count_; ++input)
    largest[tensors_[input].name] = shape_range(input, profile).max;
  try {
    return engine()->needed_memory_bytes(largest);
  } catch (const Error&) {
    return 0;  // a context allocates whatever it is not given
  }
}

int64_t LoadedPlan::memory_bytes() const {
  return std::ranges::max(
      transformed(axis_range(0, profile_count()), [&](int x) { return memory_bytes(x); }));
}

bool LoadedPlan::is_refittable() const { return PlanAccess::contents(plan_).refitting.has_value(); }

void LoadedPlan::refit(Plan plan) {
  if (captured_contexts_ > 0) {
    fail(ErrorCode::unsupported,
         "a CUDA graph has captured a run of this engine, and would keep the old weights; destroy "
         "that context first, and capture again after the refit");
  }
  load(std::move(plan));
}

}  // namespace taut::tensorrt

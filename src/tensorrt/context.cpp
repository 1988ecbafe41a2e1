#include "tensorrt/context.h"

#include "base/tensor.h"
#include "runtime/execution.h"
#include "tensorrt/layers.h"

namespace taut::tensorrt {
namespace {

/// Stands for an input's memory while only shapes are asked for.
alignas(runtime::kCallerAlignment) std::byte no_memory;

bool has_fixed_sizes(Context& context) {
  return ContextAccess::execution(context).shape_binding().schedule.has_value();
}

}  // namespace

AddressedContext::AddressedContext(std::shared_ptr<LoadedPlan> plan)
    : plan_(std::move(plan)), callbacks_(plan_->tensors().size()) {
  for (const TensorInfo& tensor : plan_->tensors())
    views_.push_back({nullptr, tensor.type, tensor.shape, plan_->device()});
}

AddressedContext::~AddressedContext() {
  if (is_captured_) --plan_->captured_contexts();
}

void AddressedContext::set_profile(int profile) {
  plan_->expect_profile(profile);
  if (std::exchange(profile_, profile) == profile) return;
  for (int input = 0; input < plan_->input_count(); ++input)
    views_[input].shape = plan_->tensors()[input].shape;
  has_new_settings_ = true;
}

void AddressedContext::set_input_shape(int input, const Shape& shape) {
  if (input < plan_->input_count() && shape == views_[input].shape && !contains(shape, -1)) return;
  const ShapeRange range = plan_->shape_range(input, profile_);
  bool fits = shape.size() == range.min.size();
  for (int axis = 0; fits && axis < length(shape); ++axis)
    fits = range.min[axis] <= shape[axis] && shape[axis] <= range.max[axis];
  if (!fits) {
    fail(ErrorCode::invalid_argument,
         "input {} cannot have shape {}, which is outside optimization profile {} ({} to {})",
         quote(plan_->tensors()[input].name), shape_text(shape), profile_, shape_text(range.min),
         shape_text(range.max));
  }
  views_[input].shape = shape;
  has_new_inputs_ = true;
  if (!memory_.empty()) has_new_settings_ = true;
}

std::vector<std::string> AddressedContext::missing_shapes() const {
  std::vector<std::string> names;
  for (int input = 0; input < plan_->input_count(); ++input) {
    if (contains(views_[input].shape, -1)) names.push_back(plan_->tensors()[input].name);
  }
  return names;
}

std::vector<std::string> AddressedContext::infer_shapes() {
  std::vector<std::string> missing = missing_shapes();
  if (missing.empty()) bound().profile();
  return missing;
}

Shape AddressedContext::shape(int number) {
  const Shape& known = views_[number].shape;
  if (number < plan_->input_count() || !contains(known, -1) || !missing_shapes().empty())
    return known;
  return bound().output_shape(plan_->tensors()[number].name);
}

void AddressedContext::expect_output(int number) const {
  if (number >= plan_->input_count()) return;
  fail(ErrorCode::invalid_argument, "{} is an input, not an output",
       quote(plan_->tensors()[number].name));
}

int64_t AddressedContext::max_output_bytes(int output) {
  expect_output(output);
  const plan::Port& port = plan_->program().outputs[output - plan_->input_count()];
  Dim count = product(port.type.shape);
  if (missing_shapes().empty())
    count = substitute(count, ContextAccess::execution(bound()).shape_binding().sizes);
  if (count.max() >= kUnbounded / 8) {
    fail(ErrorCode::unsupported, "the size of output {} has no bound; give it an output allocator",
         quote(port.name));
  }
  return storage_bytes(port.type.element, count.max());
}

void AddressedContext::set_address(int number, void* address) {
  if (!runtime::is_aligned(address, runtime::kCallerAlignment)) {
    fail(ErrorCode::invalid_argument, "the address of {} must be aligned to {} bytes",
         quote(plan_->tensors()[number].name), runtime::kCallerAlignment);
  }
  if (std::exchange(views_[number].data, address) != address && number < plan_->input_count())
    has_new_inputs_ = true;
}

void AddressedContext::set_output_callbacks(int output, std::optional<OutputCallbacks> callbacks) {
  expect_output(output);
  callbacks_[output] = std::move(callbacks);
}

int64_t AddressedContext::needed_memory_bytes() {
  Context& context = bound();
  return has_fixed_sizes(context) ? context.needed_memory_bytes() : 0;
}

void AddressedContext::set_memory(void* memory, int64_t bytes) {
  const bool is_usable = memory != nullptr && bytes > 0 &&
                         runtime::is_aligned(memory, runtime::own_alignment(plan_->device()));
  memory_ = is_usable ? std::span(static_cast<std::byte*>(memory), bytes) : std::span<std::byte>();
  has_new_settings_ = true;
}

void AddressedContext::set_profiler(Profiler profiler) {
  profiler_ = std::move(profiler);
  has_new_settings_ = true;
}

void* AddressedContext::place_output(int output, const Shape& shape, int64_t bytes) {
  void* memory = views_[output].data;
  if (const auto& callbacks = callbacks_[output]) {
    memory = callbacks->reallocate(memory, std::max<int64_t>(bytes, 1), stream_);
    callbacks->notify_shape(shape);
  } else if (memory == nullptr && bytes > 0) {
    fail(ErrorCode::invalid_argument, "output {} has neither an address nor an output allocator",
         quote(plan_->tensors()[output].name));
  }
  return memory;
}

Context& AddressedContext::bound() {
  if (!context_ || engine_ != plan_->engine()) {
    const auto place = [this](const std::string& name, const Shape& shape, int64_t bytes) {
      return place_output(plan_->number_of(name), shape, bytes);
    };
    context_ = plan_->engine()->create_context({.output_allocator = place});
    engine_ = plan_->engine();
    has_new_settings_ = true;
  }
  Context& context = *context_;
  if (!has_new_inputs_ && !has_new_settings_) return context;
  if (const auto missing = missing_shapes(); !missing.empty())
    fail(ErrorCode::invalid_argument, "the shape of input {} is not set", quote(missing[0]));
  runtime::Ports& ports = ContextAccess::execution(context).ports();
  for (int input = 0; input < plan_->input_count(); ++input) {
    const TensorView& view = views_[input];
    view.data != nullptr ? ports.bind(input, view)
                         : ports.bind(input, {&no_memory, view.type, view.shape, view.device});
  }
  if (has_new_settings_) {
    context.set_profile(profile_);
    const auto report = [this](const StepTime& time) {
      profiler_(time.nodes.empty() ? std::string(time.operations) : join(time.nodes, " + "),
                time.milliseconds);
    };
    context.set_profiler(profiler_ ? taut::Profiler(report) : nullptr);
  }
  // With a script, other shapes may take another branch, or leave the sizes open.
  if (has_new_settings_ || !plan_->program().script.empty()) {
    const bool is_enough = !memory_.empty() && has_fixed_sizes(context) &&
                           context.needed_memory_bytes() <= std::ssize(memory_);
    context.set_memory(is_enough ? memory_.data() : nullptr, is_enough ? std::ssize(memory_) : 0);
  }
  has_new_inputs_ = has_new_settings_ = false;
  return context;
}

Context& AddressedContext::ready_to_run(Stream stream) {
  Context& context = bound();
  for (int input = 0; input < plan_->input_count(); ++input) {
    if (views_[input].data != nullptr || contains(views_[input].shape, 0)) continue;
    fail(ErrorCode::invalid_argument, "the address of input {} is not set",
         quote(plan_->tensors()[input].name));
  }
  with_place([] { return "in an earlier run"; }, [&] { context.check(); });
  stream_ = stream;
  return context;
}

void AddressedContext::enqueue(Stream stream) {
  runtime::Execution& execution = ContextAccess::execution(ready_to_run(stream));
  waits_for_faults_ ? execution.enqueue_or_execute(stream) : execution.enqueue(stream);
  if (is_captured_ || !plan_->is_refittable() || !execution.queue().is_capturing(stream)) return;
  is_captured_ = true;
  ++plan_->captured_contexts();
}

void AddressedContext::execute(std::span<void* const> addresses) {
  if (addresses.size() != views_.size()) {
    fail(ErrorCode::invalid_argument, "{} addresses are given, but the engine has {} tensors",
         addresses.size(), views_.size());
  }
  for (int number = 0; number < length(addresses); ++number) set_address(number, addresses[number]);
  Context& context = ready_to_run({});
  context.synchronize();  // or an overflow could not be recovered from
  context.execute({});
}

}  // namespace taut::tensorrt

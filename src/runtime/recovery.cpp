// Runs that wait for their results, and so can be made again after an overflow.
#include <cmath>
#include <utility>

#include "base/tensor.h"
#include "runtime/execution.h"
#include "runtime/widener.h"

namespace taut::runtime {

void Execution::refuse_capture(Stream stream) const {
  if (queue_->is_capturing(stream))
    fail(ErrorCode::unsupported, "a run that is captured never completes; use enqueue");
}

void Execution::execute(Stream stream) {
  refuse_capture(stream);
  widen_until_finite(may_repeat(), [&] {
    enqueue(stream);
    synchronize();
  });
}

void Execution::enqueue_or_execute(Stream stream) {
  const plan::FaultCause cause = original_->program().fault_cause;
  if (cause == plan::FaultCause::none ||
      (cause == plan::FaultCause::shapes && shape_binding().has_run_without_fault) ||
      queue_->is_capturing(stream))
    return enqueue(stream);
  if (has_unchecked_runs_) synchronize();  // or this run could not be repeated
  execute(stream);
  if (cause == plan::FaultCause::shapes) shape_binding().has_run_without_fault = true;
}

void Execution::widen_until_finite(bool may_repeat, const std::function<void()>& attempt) {
  Widener* const widener = may_repeat ? original_->widener() : nullptr;
  if (widener == nullptr) return attempt();
  for (int attempts = 0;;) {
    try {
      return attempt();
    } catch (const Error& error) {
      // A callback may have thrown it, for another context.
      if (error.code() != ErrorCode::overflow || overflowed_task_ < 0) throw;
    }
    const plan::Task& task = executable_->program().tasks[std::exchange(overflowed_task_, -1)];
    if (!task.checked_ports.empty() || has_infinite_input()) break;
    change_code(task.is_chain ? widener->split_chains(*executable_)
                              : widener->widen(*executable_, task, attempts++));
  }
  // One odd request must not slow all later ones. A GPU takes an infinite input for an overflow in
  // every layer, a tiny input concerns every layer, and an output that does not fit fails again.
  const auto usual = executable_;
  change_code(widener->widest());
  const auto go_back = [&](void*) { usual_ = usual; };
  const std::unique_ptr<void, decltype(go_back)> go_back_at_exit(this, go_back);
  attempt();
}

bool Execution::has_infinite_input() const {
  return std::ranges::any_of(axis_range(0, ports_.input_count()), [&](int number) {
    const DataType type = ports_.port(number).type.element;
    const std::optional<Shape>& shape = ports_.shape(number);
    if (!is_real(type) || !shape || ports_.state_of(number) >= 0) return false;
    const Tensor input =
        download({ports_.addresses()[number], type, *shape, executable_->device()});
    return std::ranges::any_of(to_reals(input), [](double x) { return std::isinf(x); });
  });
}

void Execution::change_code(std::shared_ptr<const Executable> executable) {
  forget_schedules();
  if (watch_) watch_->change_program(executable->program());
  overflowed_task_ = -1;
  const auto old = std::exchange(executable_, std::move(executable));  // outlives its walker
  adopt_code();
}

}  // namespace taut::runtime

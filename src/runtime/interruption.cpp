#include "runtime/interruption.h"

#include <utility>

#include "base/error.h"

namespace taut::runtime {
namespace {

thread_local Interrupter* innermost = nullptr;
thread_local bool steps_are_interruptible = false;

}  // namespace

Interrupter::Interrupter() : outer_(std::exchange(innermost, this)) {}
Interrupter::~Interrupter() { innermost = outer_; }

bool Interrupter::is_present() { return innermost != nullptr; }

void Interrupter::check() {
  for (Interrupter* one = innermost; one != nullptr; one = one->outer_) {
    if (one->wants_to_stop()) fail(ErrorCode::cancelled, "the run was cancelled");
  }
}

InterruptibleSteps::InterruptibleSteps()
    : were_interruptible_(std::exchange(steps_are_interruptible, true)) {}
InterruptibleSteps::~InterruptibleSteps() { steps_are_interruptible = were_interruptible_; }

void InterruptibleSteps::check() {
  if (steps_are_interruptible) Interrupter::check();
}

}  // namespace taut::runtime

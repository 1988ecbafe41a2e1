#pragma once

#include "plan/program.h"

namespace taut::builder {

/// Gives each aliased result its operand's buffer, where no later task needs the old contents. The
/// others are copied when the task runs. It looks at the tasks from `first` on, which are in their
/// final order, and drops any that would only copy a state onto itself.
void share_buffers(plan::Program& program, int first = 0);

}  // namespace taut::builder

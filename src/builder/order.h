#pragma once

#include "plan/program.h"

namespace taut::builder {

/// Brings small tasks that need nothing from each other together, where a GPU can overlap them.
/// Those before `first` stay as they are.
void order_tasks(plan::Program& program, int first = 0);

}  // namespace taut::builder

#pragma once

#include "plan/program.h"

namespace taut::builder {

/// Brings small tasks that need nothing from each other together, where a GPU can overlap them.
void order_tasks(plan::Program& program);

}  // namespace taut::builder

#pragma once

#include "runtime/call_planner.h"

namespace taut::runtime {

/// Adds the calls of the plan's whole script, and returns the tree over them. `sizes` must come
/// from `find_fixed_sizes`. A branch that those decide leaves no node.
ControlTree plan_script(CallPlanner& planner, const Executable& executable, const Bindings& sizes);

}  // namespace taut::runtime

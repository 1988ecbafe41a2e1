#pragma once

#include "runtime/call_planner.h"

namespace taut::runtime {

/// Adds the calls of the plan's whole script, and returns the tree over them. `sizes` must come
/// from `find_fixed_sizes`. A branch that those decide leaves no node.
ControlTree plan_script(CallPlanner& planner, const Executable& executable, const Bindings& sizes);

/// Consecutive commands of a block, and the registers that they share with the rest of the script.
struct Stage {
  std::span<const plan::Command> commands;
  std::vector<int> inputs = {};
  std::vector<int> outputs = {};  ///< Those that later commands or the host read.
};

/// The same for a stage, with sizes from `find_fixed_commands`. It may overwrite the inputs that
/// it `owns`. The ports are the counter of random draws, the inputs, and then one for each output
/// that needs new memory. `output_ports` gets the port in which each output ends up.
ControlTree plan_stage(CallPlanner& planner, const Executable& executable, const Bindings& sizes,
                       const Stage& stage, const std::vector<bool>& owns,
                       std::vector<int>& output_ports);

}  // namespace taut::runtime

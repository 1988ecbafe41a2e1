// Each step's time, beside the least that it could take.
#pragma once

#include "runtime/execution.h"
#include "tools/subject.h"

namespace taut::tools {

/// Binds every input and output to device memory, and returns that of the outputs.
std::vector<DeviceBuffer> bind_all(runtime::Execution& execution, const Workload& workload);

/// Times each step of the bound run by itself, and prints them grouped by routine, with the largest
/// gap to the floor first. `config` is for building the two small networks that measure the floor.
void print_profile(const Workload& workload, runtime::Execution& execution, BuilderConfig config);

}  // namespace taut::tools

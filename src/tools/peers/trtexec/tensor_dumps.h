// The files of tensors that trtexec writes, under its names for them.
#pragma once

#include "tools/peers/trtexec/request.h"
#include "tools/timing/bound_run.h"

namespace taut::tools {

/// The inputs and outputs of the last run, into the working folder.
void dump_bindings(const TrtexecRequest& request, const Workload& workload, BoundRun& run);

/// From a run of its own.
void save_debug_tensors(const TrtexecRequest& request, const Workload& workload);

}  // namespace taut::tools

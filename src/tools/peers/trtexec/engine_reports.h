// What trtexec tells of an engine without running it.
#pragma once

#include "tools/peers/trtexec/request.h"
#include "tools/subject.h"

namespace taut::tools {

void report_plan_version(const std::string& path);

/// Its profiles, its weights, and the times to refit and to deserialize it: those that are asked
/// for.
void report_engine(const TrtexecRequest& request, const Workload& workload);

}  // namespace taut::tools

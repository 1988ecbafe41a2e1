// What trtexec prints and exports, in its words and with its keys.
#pragma once

#include "tools/peers/trtexec/request.h"
#include "tools/timing/load.h"

namespace taut::tools {

/// After the date and "[I]".
void inform(std::string_view line);

void report_layers(const TrtexecRequest& request, const plan::Program& program);
void report_times(const TrtexecRequest& request, const Load& load, Device device);
void report_outputs(const TrtexecRequest& request, BoundRun& run);
void report_profile(const TrtexecRequest& request, BoundRun& run, int runs);

}  // namespace taut::tools

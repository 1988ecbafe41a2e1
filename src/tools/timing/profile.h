// Each step's time, beside the least that it could take.
#pragma once

#include "base/json.h"
#include "tools/timing/roofline.h"

namespace taut::tools {

/// By step in the order of a run, and then by operator type.
void print_profile(const std::vector<TimedStep>& steps, const Roofline& roofline);

Json to_json(const TimedStep& step, const Roofline& roofline);

}  // namespace taut::tools

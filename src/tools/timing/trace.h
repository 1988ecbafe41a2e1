#pragma once

#include "tools/timing/load.h"
#include "tools/timing/roofline.h"

namespace taut::tools {

/// In the JSON form of trace events, which Perfetto opens: the first queries of each stream, and
/// the steps of one run laid end to end.
void write_trace(const std::string& path, const Load& load, const std::vector<TimedStep>& steps,
                 const Roofline& roofline);

}  // namespace taut::tools

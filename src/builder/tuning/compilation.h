// Finding the candidates of each tuning task, and compiling them on all cores.
#pragma once

#include "builder/progress.h"
#include "builder/tuning/tuning_task.h"

namespace taut::builder {

/// A sample that is timed gets all its candidates made. Any other gets the first that can be, and
/// the fallbacks that it needs.
void compile_candidates(std::vector<TuningTask>& tasks, const Target& target, DeviceKind kind,
                        const BuilderConfig& config, ProgressReporter& progress);

}  // namespace taut::builder

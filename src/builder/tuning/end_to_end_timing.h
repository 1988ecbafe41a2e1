// Choosing among close candidates by the time of the whole run. A short kernel's time depends on
// its neighbours: on whether it can start beside them, and on what they leave in the cache.
#pragma once

#include "builder/tuning/tuner.h"
#include "builder/tuning/tuning_task.h"

namespace taut::builder {

/// Puts first, among each sample's finalists, the one with which the whole run is fastest. `sizes`
/// has each profile's samples. False if there was nothing to time.
bool refine_finalists(const Split& fused, const Tuning& tuning, std::vector<TuningTask>& tasks,
                      const std::vector<std::vector<Bindings>>& sizes, Device device,
                      runtime::Queue& queue, ProgressReporter& progress);

}  // namespace taut::builder

#pragma once

#include "builder/progress.h"
#include "calibration/draft.h"
#include "calibration/encoding.h"

namespace taut::calibration {

/// Runs the graph in float32, and gives each site's range. A method that clips takes a second pass.
std::vector<Range> observe(const Drafts& drafts, const Layers& found, const Batches& batches,
                           const BuilderConfig& config, builder::ProgressReporter& progress);

}  // namespace taut::calibration

// The calibration cache: findings as JSON, with what they are valid for.
#pragma once

#include "calibration/encoding.h"

namespace taut::calibration {

/// Throws if the file is missing or damaged, or was made for other weights or options.
Findings read_cache(const Layers& found, const BuilderConfig& config);

/// Throws if writing the cache would replace a file of another kind, or cannot succeed.
void check_cache_destination(const std::string& path);
void write_cache(const Layers& found, const Findings& findings, const BuilderConfig& config);

}  // namespace taut::calibration

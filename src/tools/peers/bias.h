// MindSpore Lite's accuracy test.
#pragma once

#include <optional>

#include "tools/arrays.h"

namespace taut::tools {

/// Prints the bias of each output in the text file, and with `least_cosine` its cosine similarity
/// too. Tells whether the mean of each measure passes.
bool test_accuracy(const NamedTensors& outputs, const std::string& path, double most_percent,
                   std::optional<double> least_cosine);

}  // namespace taut::tools

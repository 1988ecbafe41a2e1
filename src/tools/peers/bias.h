// MindSpore Lite's accuracy test.
#pragma once

#include "tools/arrays.h"

namespace taut::tools {

/// Prints the bias of each output in the text file, and tells whether their mean passes.
bool test_bias(const NamedTensors& outputs, const std::string& path, double most_percent);

}  // namespace taut::tools

// Everything needed to load and run plans. Link with taut::runtime.
#pragma once

#include <taut/device.h>
#include <taut/engine.h>
#include <taut/error.h>
#include <taut/logger.h>
#include <taut/plan.h>
#include <taut/tensor.h>

namespace taut {

/// The release of the library in use, such as "0.1.0".
const char* version();

}  // namespace taut

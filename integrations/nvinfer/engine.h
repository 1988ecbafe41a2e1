#pragma once

#include <taut/plan.h>

#include "reporter.h"

namespace taut::nvinfer {

nvinfer1::ICudaEngine* make_engine(Plan plan, SharedReporter reporter);

}  // namespace taut::nvinfer

#pragma once

#include "reporter.h"
#include "tensorrt/engine.h"

namespace taut::nvinfer {

nvinfer1::IExecutionContext* make_context(const nvinfer1::ICudaEngine& engine,
                                          std::shared_ptr<tensorrt::LoadedPlan> plan,
                                          SharedReporter reporter);

}  // namespace taut::nvinfer

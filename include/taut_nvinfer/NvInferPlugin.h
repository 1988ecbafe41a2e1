#pragma once

#include "NvInfer.h"

/// The plugins of TensorRT's that Taut has, such as EfficientNMS_TRT, are always there.
inline bool initLibNvInferPlugins(void* /*logger*/, char const* /*space*/) { return true; }

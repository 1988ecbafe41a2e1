// The release of TensorRT whose interface these headers follow.
#pragma once

#define NV_TENSORRT_MAJOR 10
#define NV_TENSORRT_MINOR 13
#define NV_TENSORRT_PATCH 0
#define NV_TENSORRT_BUILD 0
#define NV_TENSORRT_VERSION 101300

/// Tells Taut's headers from TensorRT's.
#define TAUT_NVINFER 1

// The release of TensorRT whose interface these headers follow.
#pragma once

#define NV_TENSORRT_MAJOR 10
#define NV_TENSORRT_MINOR 15
#define NV_TENSORRT_PATCH 1
#define NV_TENSORRT_BUILD 0
#define NV_TENSORRT_VERSION 101501

/// Tells Taut's headers from TensorRT's.
#define TAUT_NVINFER 1

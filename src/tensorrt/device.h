#pragma once

#include <taut/device.h>

namespace taut::tensorrt {

/// The GPU that this thread has selected in CUDA, or the CPU on a machine with no GPU. It never
/// falls back from a GPU, since the caller's addresses would still be the GPU's.
Device current_device();

}  // namespace taut::tensorrt

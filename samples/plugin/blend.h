#pragma once

#include <cstdint>

/// average = momentum * average + (1 - momentum) * x, on a CUDA stream. Returns CUDA's complaint,
/// or null.
const char* blend_on_gpu(float* average, const float* x, std::int64_t count, float momentum,
                         int block_size, void* stream);

#include "blend.h"

namespace {

__global__ void blend(float* average, const float* x, std::int64_t count, float momentum) {
  const std::int64_t i = static_cast<std::int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count) average[i] = momentum * average[i] + (1 - momentum) * x[i];
}

}  // namespace

const char* blend_on_gpu(float* average, const float* x, std::int64_t count, float momentum,
                         int block_size, void* stream) {
  const auto blocks = static_cast<unsigned>((count + block_size - 1) / block_size);
  blend<<<blocks, block_size, 0, static_cast<cudaStream_t>(stream)>>>(average, x, count, momentum);
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

#pragma once

#include "backends/cuda/run/gpu.h"

namespace taut::cuda {

/// Throws `device_unavailable` if cuBLASLt is missing.
int64_t cublas_version();
const Library& cublas_library();
/// The major version of CUDA that it belongs to.
int cublas_cuda_major();

/// Up to `most` algorithms for the step at these sizes, best first by cuBLASLt's heuristics.
std::vector<LibraryHint> cublas_algorithms(const Gpu& gpu, const CublasStep& step,
                                           const Bindings& sizes, int most);

}  // namespace taut::cuda

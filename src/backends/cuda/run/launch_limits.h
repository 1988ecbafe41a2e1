// Whether a kernel is within an architecture's limits. This needs no GPU.
#pragma once

#include "backends/cuda/run/architecture.h"
#include "backends/cuda/run/steps.h"

namespace taut::cuda {

struct KernelResources {
  int64_t shared_bytes = 0;  ///< Of a block, static and dynamic.
  int64_t registers = 0;     ///< Of a thread.
};

/// A kernel that was not compiled has only its dynamic shared memory.
KernelResources resources_of(const KernelStep& kernel, const Architecture& architecture);

/// The limit that the kernel exceeds, if any. Its grid is checked when the sizes are known.
std::optional<std::string> why_cannot_launch(const KernelStep& kernel,
                                             const Architecture& architecture);

}  // namespace taut::cuda

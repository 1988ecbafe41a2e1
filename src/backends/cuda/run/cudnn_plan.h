// cuDNN's graph API. Only cudnn_plan.cpp sees its headers, which are slow to compile.
#pragma once

#include <map>

#include "backends/cuda/run/gpu.h"

namespace taut::cuda {

/// Throws `device_unavailable` if cuDNN is missing.
int64_t cudnn_version();

/// The sizes that a plan for the convolution is specific to.
Shape cudnn_shape(const loop::Convolution& convolution, const Bindings& sizes);

/// One of cuDNN's engines, compiled for one shape. Threads may share it.
class CudnnPlan {
 public:
  /// Builds the engine of that `rank` among those that the heuristics list and that keep Taut's
  /// promises of precision and repeatability. Without a rank, the first that builds, and one that
  /// needs no compilation if there is such. Throws `unsupported` if there is none.
  CudnnPlan(const Gpu& gpu, const CudnnConvolutionStep& step, const Bindings& sizes,
            std::optional<int> rank);
  CudnnPlan(const Gpu& gpu, const CudnnAttentionStep& step, std::optional<int> rank);
  /// From `hint()`, with no heuristics or compilation.
  CudnnPlan(const Gpu& gpu, const LibraryHint& hint);
  ~CudnnPlan();

  LibraryHint hint() const;
  std::string engine_name() const;
  int64_t workspace_bytes() const;

  /// What each tensor of a plan is.
  enum Role : std::uint8_t {
    kInput = 1,
    kWeights,
    kBias,
    kResidual,
    kResult,
    kQuery,
    kKey,
    kValue
  };
  void run(const std::map<Role, void*>& tensors, void* workspace, const LaunchSite& site) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace taut::cuda

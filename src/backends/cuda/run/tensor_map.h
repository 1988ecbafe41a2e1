#pragma once

#include "backends/cuda/run/driver.h"
#include "backends/cuda/run/steps.h"

namespace taut::cuda {

/// A TensorMapSpec with its sizes known. The descriptor itself embeds an address, so it is made
/// for each launch.
class BoundTensorMap {
 public:
  BoundTensorMap(const TensorMapSpec& spec, const Bindings& sizes);

  CUtensorMap encode(const std::vector<void*>& buffers) const;

 private:
  const TensorMapSpec* spec_;
  int64_t offset_;
  std::vector<cuuint64_t> sizes_, strides_;
};

}  // namespace taut::cuda

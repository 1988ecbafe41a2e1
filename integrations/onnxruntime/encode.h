#pragma once

#include "ort.h"

namespace taut::ort {

/// What `partition_onnx` takes. The nodes are in the order of `ConstGraph::GetNodes`.
struct Encoded {
  std::string model;
  PartitionOptions options;  ///< With copies of the weights, which ONNX Runtime may free.
};

/// The nodes that another provider has taken are excluded.
Encoded encode(Ort::ConstGraph graph);

}  // namespace taut::ort

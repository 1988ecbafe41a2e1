// For frameworks that hand Taut the parts of a model that it runs, and keep the rest.
#pragma once

#include <taut/network.h>

namespace taut {

namespace onnx {
struct Parts;
}

struct NodeSupport {
  std::string name;         ///< Its first output's, if it has none of its own.
  std::string type;         ///< After its domain and a dot, if it has one.
  std::string reason = {};  ///< Why it is not for Taut. Empty if it is.
};

struct Subgraph {
  std::vector<int> nodes;  ///< Positions in the file. A `Constant` is in each that reads it.
  /// The tensors that it takes from the rest, but for weights, and those that it gives.
  std::vector<std::string> inputs = {}, outputs = {};
};

struct PartitionOptions {
  /// The names or types of nodes that the framework keeps.
  std::vector<std::string> excluded = {};
  /// Makes constants of the inputs with these names, so that they need not be in the file. Their
  /// elements are shared.
  std::map<std::string, Tensor> weights = {};
};

class Partition {
 public:
  /// In the order of the file.
  const std::vector<NodeSupport>& nodes() const;
  /// As few as there can be, in an order that they can run in. No path leaves one and comes back.
  const std::vector<Subgraph>& subgraphs() const;
  /// The subgraph with that number, ready to be built.
  Network network(int subgraph) const;

 private:
  friend Partition partition_onnx(const std::string& path, const PartitionOptions& options);
  friend Partition partition_onnx(std::span<const std::byte> bytes,
                                  const PartitionOptions& options);
  explicit Partition(std::shared_ptr<const onnx::Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const onnx::Parts> parts_;
};

/// These read a model as `parse_onnx` does. Taut can take over after a node that it cannot run only
/// where the model declares a tensor's type and rank, as ONNX's shape inference does.
Partition partition_onnx(const std::string& path, const PartitionOptions& options = {});
Partition partition_onnx(std::span<const std::byte> bytes, const PartitionOptions& options = {});

}  // namespace taut

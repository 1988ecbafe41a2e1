#pragma once

#include <mutex>

#include "settings.h"

namespace taut::ort {

/// The model's names for a plan's inputs and outputs. A tool may have changed them since the build.
struct PortNames {
  std::vector<std::string> inputs, outputs;
};

/// Runs one fused node, for any number of threads.
class Kernel : public OrtNodeComputeInfo {
 public:
  /// With fixed shapes it is built at once, and otherwise in its first run, which tells what shapes
  /// to tune for.
  Kernel(Network network, Ort::ConstNode fused, Settings settings);
  Kernel(const Plan& plan, const PortNames& names, Ort::ConstNode fused, Settings settings);

 private:
  explicit Kernel(Settings settings);

  using Inputs = std::map<std::string, TensorView>;

  void build(const Inputs& typical);
  Context take_context(const Inputs& inputs);
  void compute(Ort::KernelContext call);

  Settings settings_;
  std::map<std::string, std::size_t> inputs_, outputs_;  ///< Their places in the node.
  std::mutex mutex_;
  Network network_;  ///< Until it is built.
  std::optional<Engine> engine_;
  std::vector<Context> idle_;
};

}  // namespace taut::ort

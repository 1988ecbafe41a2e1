#pragma once

#include <mutex>

#include "settings.h"

namespace taut::ort {

/// Runs one fused node, for any number of threads. With fixed shapes it is built at once, and
/// otherwise in its first run, which tells what shapes to tune for.
class Kernel : public OrtNodeComputeInfo {
 public:
  Kernel(Network network, Ort::ConstNode fused, Settings settings);

 private:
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

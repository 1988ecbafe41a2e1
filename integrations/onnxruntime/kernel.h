#pragma once

#include <mutex>

#include "runner.h"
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

  void build(const std::map<std::string, Shape>& typical);
  std::unique_ptr<Runner> take_runner(Ort::KernelContext call);
  void compute(Ort::KernelContext call);

  Settings settings_;
  Places inputs_, outputs_;
  std::mutex mutex_;
  Network network_;  ///< Until it is built.
  std::optional<Engine> engine_;
  std::vector<std::unique_ptr<Runner>> idle_;
};

}  // namespace taut::ort

// The model or plan that a command was given.
#pragma once

#include <taut/taut.h>

#include "tools/arrays.h"
#include "tools/config.h"

namespace taut::tools {

bool is_plan_file(const std::string& path);
/// Throws unless a plan can be written there, and would not replace the model.
void check_destination(const std::string& path, const std::string& model);

class Subject {
 public:
  explicit Subject(const Options& options);

  Device device() const { return device_; }
  std::vector<TensorInfo> inputs() const { return plan_ ? plan_->inputs() : network_->inputs(); }

  /// A plan with code for the device or the target: built, retargeted, or as it was loaded. Inputs
  /// with no `--shape` are built for the shapes in `examples`.
  Plan plan(const NamedTensors& examples = {}) const;

 private:
  BuildOptions options_;
  BuilderConfig config_;
  Device device_;
  std::optional<Network> network_;
  std::optional<Plan> plan_;
};

/// What `run` and `bench` start from.
struct Workload {
  Device device;
  Plan plan;
  NamedTensors inputs;
  double build_seconds = 0;
};

Workload prepare_workload(const Options& options);

/// Such as "NVIDIA H200 (cuda:0)".
std::string device_title(Device device);

}  // namespace taut::tools

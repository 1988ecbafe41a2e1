// The model or plan that a command was given.
#pragma once

#include <taut/taut.h>

#include "plan/program.h"
#include "tools/arrays.h"
#include "tools/config.h"

namespace taut::tools {

bool is_plan_file(const std::string& path);

class Subject {
 public:
  explicit Subject(const Options& options);

  Device device() const { return device_; }
  /// For flags that can be read only once the inputs are known.
  void set_shapes(const std::vector<std::string>& shapes);
  void set_options(const BuildOptions& options);
  /// Of a model.
  void set_outputs(const std::vector<std::string>& names) { network_.value().set_outputs(names); }
  /// Of a plan, with the weights of an ONNX file.
  void refit(const std::string& model);
  /// With its marks. Null for a plan.
  const Network* network() const { return network_ ? &*network_ : nullptr; }
  Network* network() { return network_ ? &*network_ : nullptr; }
  /// Those that a run must be given.
  std::vector<TensorInfo> inputs() const;
  /// Those that have a default, even if a plan has it as a constant.
  std::vector<TensorInfo> optional_inputs() const;
  /// The inputs that the options name, as they are in their files. Empty if they name none.
  NamedTensors read_inputs(const InputOptions& options) const;
  /// Those of `given` that are its inputs, converted without a note.
  NamedTensors inputs_among(const NamedTensors& given) const;

  /// A plan with code for the device or the target: built, retargeted, or as it was loaded. Inputs
  /// with no `--shape` are built for the shapes in `examples`. With `uses_values`, a model in fp16
  /// that has no calibration data is calibrated on them.
  Plan plan(const NamedTensors& examples = {}, bool uses_values = false) const;

 private:
  BuildOptions options_;
  BuilderConfig config_;
  Device device_;
  std::optional<Network> network_;
  std::optional<Plan> plan_;
};

/// What the commands that run something start from.
struct Workload {
  Device device;
  Plan plan;
  NamedTensors inputs;
  double build_seconds = 0;
  std::optional<int> profile = {};  ///< As `Context::set_profile` takes it.
  EngineOptions engine = {};
};

Workload prepare_workload(const Options& options);
/// With no `inputs`, it gets random ones.
Workload prepare_workload(const Subject& subject, NamedTensors inputs, const Options& options);

plan::Program program_of(const Workload& workload);
ContextOptions context_options(const Options& options);
Context create_context(const Workload& workload, const Options& options);
/// The watcher, if there is one, is shown the tensors in `watched`, or else all that it can be.
NamedTensors run_once(const Workload& workload, const Options& options, const Watcher& watcher = {},
                      const std::vector<std::string>& watched = {});

/// Such as "NVIDIA H200 (cuda:0)".
std::string device_title(Device device);

}  // namespace taut::tools

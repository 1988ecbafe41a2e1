// Building a plan from TensorRT's settings. Its Python and C++ interfaces both come here.
#pragma once

#include <taut/builder.h>

#include "tensorrt/calibrator.h"
#include "tensorrt/flags.h"
#include "tensorrt/timing_cache.h"

namespace taut::tensorrt {

/// The calls of TensorRT's progress monitor.
struct ProgressMonitor {
  std::function<void(const std::string& phase, std::int64_t steps)> start;
  /// Returns false to cancel the build.
  std::function<bool(const std::string& phase, std::int64_t step)> complete;
  std::function<void(const std::string& phase)> finish;
};

struct Settings {
  nvinfer1::BuilderFlags flags = 1U << static_cast<int>(nvinfer1::BuilderFlag::kTF32);
  bool is_strongly_typed = false;
  bool wants_dla = false;
  int optimization_level = 3;
  std::optional<std::int64_t> workspace_limit;
  std::vector<Profile> profiles;
  /// By the name of a node: the widest of its precision and its output types that was set.
  std::map<std::string, DataType> layer_precisions;
  std::optional<Calibrator> calibrator;
  std::optional<Profile> calibration_profile;
  TimingCache* timing_cache = nullptr;
  std::optional<ProgressMonitor> monitor;
};

Plan build(const Network& network, const Settings& settings, Device device);

}  // namespace taut::tensorrt

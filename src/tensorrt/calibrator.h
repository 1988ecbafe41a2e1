#pragma once

#include <NvInferTypes.h>
#include <taut/config.h>

#include "base/scratch_folder.h"

namespace taut::tensorrt {

/// The calls of TensorRT's int8 calibrator.
struct Calibrator {
  nvinfer1::CalibrationAlgoType algorithm;
  /// The device addresses of the named inputs, or nothing after the last batch.
  std::function<std::optional<std::vector<void*>>(const std::vector<std::string>& names)>
      next_batch;
  std::function<std::string()> read_cache;  ///< Empty if there is none.
  std::function<void(std::string_view)> write_cache;
};

/// Feeds one build from a calibrator.
class CalibrationSource {
 public:
  /// Batches have the optimum shapes of `profile`.
  CalibrationSource(const Calibrator& calibrator, std::vector<TensorInfo> inputs,
                    const Profile& profile, Device device);

  Calibration calibration();
  /// Gives the calibrator the ranges that the build has measured, unless it has a cache already.
  void save() const;

 private:
  std::optional<Calibration::Batch> next_batch();

  const Calibrator& calibrator_;
  std::vector<TensorInfo> inputs_;
  Device device_;
  std::string cache_;
  ScratchFolder folder_;
  bool has_had_batch_ = false;
};

}  // namespace taut::tensorrt

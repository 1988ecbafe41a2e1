#pragma once

#include <NvInfer.h>

#include "reporter.h"
#include "tensorrt/build.h"
#include "values.h"

namespace taut::nvinfer {

class OptimizationProfile final : public nvinfer1::IOptimizationProfile {
 public:
  explicit OptimizationProfile(SharedReporter reporter) : reporter_(std::move(reporter)) {}

  bool setDimensions(const char* input, nvinfer1::OptProfileSelector which,
                     const nvinfer1::Dims& shape) noexcept override;
  nvinfer1::Dims getDimensions(const char* input,
                               nvinfer1::OptProfileSelector which) const noexcept override;
  bool isValid() const noexcept override;

  /// Throws unless it is valid.
  Profile ranges() const;

 private:
  SharedReporter reporter_;
  std::map<std::string, std::array<std::optional<Shape>, 3>> shapes_;
};

class Config final : public nvinfer1::IBuilderConfig {
 public:
  explicit Config(SharedReporter reporter) : reporter_(std::move(reporter)) {}

  void setFlags(nvinfer1::BuilderFlags flags) noexcept override { settings_.flags = flags; }
  nvinfer1::BuilderFlags getFlags() const noexcept override { return settings_.flags; }

  int32_t addOptimizationProfile(const nvinfer1::IOptimizationProfile* profile) noexcept override;
  int32_t getNbOptimizationProfiles() const noexcept override { return length(profiles_); }
  void setMemoryPoolLimit(nvinfer1::MemoryPoolType pool, std::size_t bytes) noexcept override {
    limits_[pool] = bytes;
  }
  std::size_t getMemoryPoolLimit(nvinfer1::MemoryPoolType pool) const noexcept override {
    const auto found = limits_.find(pool);
    return found != limits_.end() ? found->second : 0;
  }
  void setBuilderOptimizationLevel(int32_t level) noexcept override {
    settings_.optimization_level = level;
  }
  int32_t getBuilderOptimizationLevel() const noexcept override {
    return settings_.optimization_level;
  }
  void setDefaultDeviceType(nvinfer1::DeviceType type) noexcept override {
    settings_.wants_dla = type == nvinfer1::DeviceType::kDLA;
  }

  void setInt8Calibrator(nvinfer1::IInt8Calibrator* calibrator) noexcept override {
    calibrator_ = calibrator;
  }
  nvinfer1::IInt8Calibrator* getInt8Calibrator() const noexcept override { return calibrator_; }
  bool setCalibrationProfile(const nvinfer1::IOptimizationProfile* profile) noexcept override {
    calibration_profile_ = static_cast<const OptimizationProfile*>(profile);
    return true;
  }
  void setProgressMonitor(nvinfer1::IProgressMonitor* monitor) noexcept override {
    monitor_ = monitor;
  }
  nvinfer1::ITimingCache* createTimingCache(const void* bytes,
                                            std::size_t size) const noexcept override;
  bool setTimingCache(const nvinfer1::ITimingCache& cache,
                      bool /*ignores_mismatch*/) noexcept override {
    cache_ = &cache;
    return true;
  }
  const nvinfer1::ITimingCache* getTimingCache() const noexcept override { return cache_; }

  /// All but what the network decides.
  tensorrt::Settings settings() const;

 private:
  SharedReporter reporter_;
  tensorrt::Settings settings_;
  std::map<nvinfer1::MemoryPoolType, std::size_t> limits_;
  std::vector<const OptimizationProfile*> profiles_;
  const OptimizationProfile* calibration_profile_ = nullptr;
  nvinfer1::IInt8Calibrator* calibrator_ = nullptr;
  nvinfer1::IProgressMonitor* monitor_ = nullptr;
  const nvinfer1::ITimingCache* cache_ = nullptr;
};

}  // namespace taut::nvinfer

// TensorRT 10's interface for building engines from ONNX, over Taut. Link with taut::nvinfer.
#pragma once

#include "NvInferRuntime.h"

namespace nvinfer1 {

/// Gives a build its calibration data. A batch has the shapes of the calibration profile's optimum.
class IInt8Calibrator {
 public:
  virtual ~IInt8Calibrator() = default;
  virtual int32_t getBatchSize() const noexcept = 0;
  virtual bool getBatch(void* addresses[], char const* names[], int32_t count) noexcept = 0;
  virtual void const* readCalibrationCache(std::size_t& size) noexcept = 0;
  virtual void writeCalibrationCache(void const* bytes, std::size_t size) noexcept = 0;
  virtual CalibrationAlgoType getAlgorithm() noexcept = 0;
};

class IInt8EntropyCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() noexcept override {
    return CalibrationAlgoType::kENTROPY_CALIBRATION;
  }
};

class IInt8EntropyCalibrator2 : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() noexcept override {
    return CalibrationAlgoType::kENTROPY_CALIBRATION_2;
  }
};

class IInt8MinMaxCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() noexcept override {
    return CalibrationAlgoType::kMINMAX_CALIBRATION;
  }
};

/// Follows a build, from any of its threads. Taut's phases have no parents.
class IProgressMonitor {
 public:
  virtual ~IProgressMonitor() = default;
  virtual void phaseStart(char const* phase, char const* parent, int32_t steps) noexcept = 0;
  /// False cancels the build.
  virtual bool stepComplete(char const* phase, int32_t step) noexcept = 0;
  virtual void phaseFinish(char const* phase) noexcept = 0;
};

class ITensor : public INoCopy {
 public:
  virtual void setName(char const* name) noexcept = 0;
  virtual char const* getName() const noexcept = 0;
  /// Only for an input.
  virtual void setDimensions(Dims const& shape) noexcept = 0;
  virtual Dims getDimensions() const noexcept = 0;
  /// It converts an input or an output. The layers keep their types.
  virtual void setType(DataType type) noexcept = 0;
  virtual DataType getType() const noexcept = 0;
  /// A build fails unless they include `kLINEAR`.
  virtual void setAllowedFormats(TensorFormats formats) noexcept = 0;
  virtual TensorFormats getAllowedFormats() const noexcept = 0;
  virtual bool isNetworkInput() const noexcept = 0;
  virtual bool isNetworkOutput() const noexcept = 0;
  bool isShapeTensor() const noexcept { return false; }
  bool isExecutionTensor() const noexcept { return true; }
};

/// One node of the parsed model.
class ILayer : public INoCopy {
 public:
  virtual LayerType getType() const noexcept = 0;
  virtual void setName(char const* name) noexcept = 0;
  virtual char const* getName() const noexcept = 0;
  virtual int32_t getNbInputs() const noexcept = 0;
  virtual ITensor* getInput(int32_t index) const noexcept = 0;
  virtual int32_t getNbOutputs() const noexcept = 0;
  virtual ITensor* getOutput(int32_t index) const noexcept = 0;
  /// The layer is computed in at least the precision that these two ask for.
  virtual void setPrecision(DataType type) noexcept = 0;
  virtual void setOutputType(int32_t index, DataType type) noexcept = 0;
  virtual DataType getPrecision() const noexcept = 0;
  virtual bool precisionIsSet() const noexcept = 0;
  virtual void resetPrecision() noexcept = 0;
};

/// It holds a parsed model. To add layers, use Python's `taut.tensorrt`, or `taut::Network`.
class INetworkDefinition : public INoCopy {
 public:
  virtual void setName(char const* name) noexcept = 0;
  virtual char const* getName() const noexcept = 0;
  virtual NetworkDefinitionCreationFlags getFlags() const noexcept = 0;
  bool getFlag(NetworkDefinitionCreationFlag flag) const noexcept {
    return ((getFlags() >> static_cast<int32_t>(flag)) & 1U) != 0;
  }
  bool hasImplicitBatchDimension() const noexcept { return false; }
  virtual int32_t getNbInputs() const noexcept = 0;
  virtual ITensor* getInput(int32_t index) const noexcept = 0;
  virtual int32_t getNbOutputs() const noexcept = 0;
  virtual ITensor* getOutput(int32_t index) const noexcept = 0;
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual ILayer* getLayer(int32_t index) const noexcept = 0;
  virtual void markOutput(ITensor& tensor) noexcept = 0;
  virtual void unmarkOutput(ITensor& tensor) noexcept = 0;
};

class IOptimizationProfile : public INoCopy {
 public:
  virtual bool setDimensions(char const* input, OptProfileSelector which,
                             Dims const& shape) noexcept = 0;
  virtual Dims getDimensions(char const* input, OptProfileSelector which) const noexcept = 0;
  virtual bool isValid() const noexcept = 0;
};

class ITimingCache : public INoCopy {
 public:
  virtual IHostMemory* serialize() const noexcept = 0;
  /// Entries name their device, so caches of different ones never clash.
  virtual bool combine(ITimingCache const& other, bool ignoreMismatch) noexcept = 0;
  virtual bool reset() noexcept = 0;
};

class IBuilderConfig : public INoCopy {
 public:
  virtual void setFlags(BuilderFlags flags) noexcept = 0;
  virtual BuilderFlags getFlags() const noexcept = 0;
  void setFlag(BuilderFlag flag) noexcept { setFlags(getFlags() | bit(flag)); }
  void clearFlag(BuilderFlag flag) noexcept { setFlags(getFlags() & ~bit(flag)); }
  bool getFlag(BuilderFlag flag) const noexcept { return (getFlags() & bit(flag)) != 0; }

  virtual int32_t addOptimizationProfile(IOptimizationProfile const* profile) noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  /// Only the workspace has a meaning in Taut.
  virtual void setMemoryPoolLimit(MemoryPoolType pool, std::size_t bytes) noexcept = 0;
  virtual std::size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept = 0;
  virtual void setBuilderOptimizationLevel(int32_t level) noexcept = 0;
  virtual int32_t getBuilderOptimizationLevel() const noexcept = 0;
  virtual void setDefaultDeviceType(DeviceType type) noexcept = 0;

  virtual void setInt8Calibrator(IInt8Calibrator* calibrator) noexcept = 0;
  virtual IInt8Calibrator* getInt8Calibrator() const noexcept = 0;
  virtual bool setCalibrationProfile(IOptimizationProfile const* profile) noexcept = 0;
  virtual void setProgressMonitor(IProgressMonitor* monitor) noexcept = 0;
  virtual ITimingCache* createTimingCache(void const* bytes, std::size_t size) const noexcept = 0;
  /// Builds add to the cache, so it must outlast them.
  virtual bool setTimingCache(ITimingCache const& cache, bool ignoreMismatch) noexcept = 0;
  virtual ITimingCache const* getTimingCache() const noexcept = 0;

  // These change no result, and Taut has no use for them.
  void setAvgTimingIterations(int32_t) noexcept {}
  void setDLACore(int32_t) noexcept {}
  void setHardwareCompatibilityLevel(HardwareCompatibilityLevel) noexcept {}
  void setMaxAuxStreams(int32_t) noexcept {}
  void setPreviewFeature(PreviewFeature, bool) noexcept {}
  void setProfileStream(cudaStream_t) noexcept {}
  void setProfilingVerbosity(ProfilingVerbosity) noexcept {}
  bool setTacticSources(TacticSources) noexcept { return true; }
  TacticSources getTacticSources() const noexcept { return 0; }

 private:
  static BuilderFlags bit(BuilderFlag flag) noexcept { return 1U << static_cast<int32_t>(flag); }
};

/// Builds for the GPU that is current in CUDA, or for the CPU on a machine with no GPU.
class IBuilder : public INoCopy {
 public:
  virtual INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept = 0;
  virtual IBuilderConfig* createBuilderConfig() noexcept = 0;
  virtual IOptimizationProfile* createOptimizationProfile() noexcept = 0;
  virtual IHostMemory* buildSerializedNetwork(INetworkDefinition& network,
                                              IBuilderConfig& config) noexcept = 0;
  virtual ICudaEngine* buildEngineWithConfig(INetworkDefinition& network,
                                             IBuilderConfig& config) noexcept = 0;
  virtual ILogger* getLogger() const noexcept = 0;

  // Programs leave a flag out if these are false, and Taut has these precisions on every device.
  bool platformHasFastFp16() const noexcept { return true; }
  bool platformHasFastInt8() const noexcept { return true; }
  bool platformHasTf32() const noexcept { return true; }
  int32_t getNbDLACores() const noexcept { return 0; }
  bool setMaxThreads(int32_t /*count*/) noexcept { return true; }
};

IBuilder* createInferBuilder(ILogger& logger) noexcept;

}  // namespace nvinfer1

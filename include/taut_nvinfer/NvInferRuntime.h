// TensorRT 10's interface for loading and running engines, over Taut. Link with taut::nvinfer.
//
// No call throws. One that fails tells the logger why, and returns false or null. Addresses are
// those of the engine's GPU, or the host's on a machine with no GPU.
#pragma once

#include "NvInferTypes.h"
#include "NvInferVersion.h"

// Programs count on getting CUDA's runtime with this header.
#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#else
struct CUstream_st;
using cudaStream_t = CUstream_st*;
#endif

namespace nvinfer1 {

/// It must outlast the objects that are given it.
class ILogger {
 public:
  enum class Severity : int32_t { kINTERNAL_ERROR, kERROR, kWARNING, kINFO, kVERBOSE };

  virtual ~ILogger() = default;
  virtual void log(Severity severity, AsciiChar const* message) noexcept = 0;
};

class IProfiler {
 public:
  virtual ~IProfiler() = default;
  virtual void reportLayerTime(char const* layerName, float milliseconds) noexcept = 0;
};

/// Gives an output its memory, as soon as a run knows its shape.
class IOutputAllocator {
 public:
  virtual ~IOutputAllocator() = default;
  virtual void* reallocateOutput(char const* /*name*/, void* /*current*/, uint64_t /*size*/,
                                 uint64_t /*alignment*/) noexcept {
    return nullptr;
  }
  virtual void* reallocateOutputAsync(char const* name, void* current, uint64_t size,
                                      uint64_t alignment, cudaStream_t /*stream*/) {
    return reallocateOutput(name, current, size, alignment);
  }
  virtual void notifyShape(char const* name, Dims const& shape) noexcept = 0;
};

class IStreamReader {
 public:
  virtual ~IStreamReader() = default;
  /// Returns how many bytes it has written, which is 0 at the end.
  virtual int64_t read(void* destination, int64_t bytes) = 0;
};

/// The base of what Taut makes. The caller deletes what a `create`, `build`, `serialize` or
/// `deserialize` call returns, except for an optimization profile, which its builder owns.
class INoCopy {
 public:
  INoCopy() = default;
  INoCopy(INoCopy const&) = delete;
  INoCopy& operator=(INoCopy const&) = delete;
  virtual ~INoCopy() = default;
};

class IHostMemory : public INoCopy {
 public:
  virtual void* data() const noexcept = 0;
  virtual std::size_t size() const noexcept = 0;
  DataType type() const noexcept { return DataType::kINT8; }
};

class ICudaEngine;

/// One thread may use it at a time.
class IExecutionContext : public INoCopy {
 public:
  virtual ICudaEngine const& getEngine() const noexcept = 0;
  virtual void setName(char const* name) noexcept = 0;
  virtual char const* getName() const noexcept = 0;

  virtual bool setOptimizationProfileAsync(int32_t profile, cudaStream_t stream) noexcept = 0;
  virtual int32_t getOptimizationProfile() const noexcept = 0;

  virtual bool setInputShape(char const* name, Dims const& shape) noexcept = 0;
  /// A size is -1 until the inputs' shapes are set, and always if it follows from their values.
  virtual Dims getTensorShape(char const* name) const noexcept = 0;
  virtual Dims getTensorStrides(char const* name) const noexcept = 0;
  virtual bool allInputDimensionsSpecified() const noexcept = 0;
  bool allInputShapesSpecified() const noexcept { return true; }
  /// Returns how many inputs lack a shape, and names up to `room` of them. Returns -1 if the shapes
  /// do not go together.
  virtual int32_t inferShapes(int32_t room, char const** names) noexcept = 0;
  virtual int64_t getMaxOutputSize(char const* name) const noexcept = 0;

  virtual bool setTensorAddress(char const* name, void* address) noexcept = 0;
  bool setInputTensorAddress(char const* name, void const* address) noexcept {
    return setTensorAddress(name, const_cast<void*>(address));
  }
  bool setOutputTensorAddress(char const* name, void* address) noexcept {
    return setTensorAddress(name, address);
  }
  void const* getTensorAddress(char const* name) const noexcept {
    return getOutputTensorAddress(name);
  }
  virtual void* getOutputTensorAddress(char const* name) const noexcept = 0;
  virtual bool setOutputAllocator(char const* name, IOutputAllocator* allocator) noexcept = 0;
  virtual IOutputAllocator* getOutputAllocator(char const* name) const noexcept = 0;

  /// A context allocates the memory that it needs and is not given.
  virtual std::size_t updateDeviceMemorySizeForShapes() noexcept = 0;
  virtual void setDeviceMemory(void* memory) noexcept = 0;
  virtual void setDeviceMemoryV2(void* memory, int64_t bytes) noexcept = 0;

  virtual void setProfiler(IProfiler* profiler) noexcept = 0;
  virtual IProfiler* getProfiler() const noexcept = 0;

  /// It waits for a run that could meet a bad index or an overflow, unless that is being captured.
  virtual bool enqueueV3(cudaStream_t stream) noexcept = 0;
  /// Taut's own. With false, `enqueueV3` never waits, and fails for an earlier run's fault.
  virtual void setWaitsForFaults(bool waits) noexcept = 0;
  /// Takes an address for each of the engine's tensors, runs on the default stream, and waits.
  virtual bool executeV2(void* const* addresses) noexcept = 0;
};

/// A layer is one of the plan's steps. A text lasts until the next call.
class IEngineInspector : public INoCopy {
 public:
  bool setExecutionContext(IExecutionContext const* /*context*/) noexcept { return true; }
  virtual char const* getLayerInformation(int32_t layer,
                                          LayerInformationFormat format) const noexcept = 0;
  virtual char const* getEngineInformation(LayerInformationFormat format) const noexcept = 0;
};

class ICudaEngine : public INoCopy {
 public:
  virtual int32_t getNbIOTensors() const noexcept = 0;
  virtual char const* getIOTensorName(int32_t index) const noexcept = 0;
  virtual TensorIOMode getTensorIOMode(char const* name) const noexcept = 0;
  virtual Dims getTensorShape(char const* name) const noexcept = 0;
  virtual DataType getTensorDataType(char const* name) const noexcept = 0;
  virtual int32_t getTensorBytesPerComponent(char const* name,
                                             int32_t profile = 0) const noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  virtual Dims getProfileShape(char const* name, int32_t profile,
                               OptProfileSelector which) const noexcept = 0;

  // Every tensor is dense, row-major and on the device.
  TensorLocation getTensorLocation(char const*) const noexcept { return TensorLocation::kDEVICE; }
  bool isShapeInferenceIO(char const*) const noexcept { return false; }
  TensorFormat getTensorFormat(char const*, int32_t = 0) const noexcept {
    return TensorFormat::kLINEAR;
  }
  char const* getTensorFormatDesc(char const*, int32_t = 0) const noexcept {
    return "dense row-major (kLINEAR)";
  }
  int32_t getTensorVectorizedDim(char const*, int32_t = 0) const noexcept { return -1; }
  int32_t getTensorComponentsPerElement(char const*, int32_t = 0) const noexcept { return 1; }

  char const* getName() const noexcept { return "Unnamed Network 0"; }
  bool hasImplicitBatchDimension() const noexcept { return false; }
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual bool isRefittable() const noexcept = 0;
  virtual int64_t getDeviceMemorySizeV2() const noexcept = 0;
  virtual int64_t getDeviceMemorySizeForProfileV2(int32_t profile) const noexcept = 0;
  std::size_t getDeviceMemorySize() const noexcept {
    return static_cast<std::size_t>(getDeviceMemorySizeV2());
  }

  virtual int64_t getStreamableWeightsSize() const noexcept = 0;
  virtual bool setWeightStreamingBudgetV2(int64_t gpuMemoryBudget) noexcept = 0;
  virtual int64_t getWeightStreamingBudgetV2() const noexcept = 0;
  virtual int64_t getWeightStreamingAutomaticBudget() const noexcept = 0;
  virtual int64_t getWeightStreamingScratchMemorySize() const noexcept = 0;

  virtual IExecutionContext* createExecutionContext(
      ExecutionContextAllocationStrategy =
          ExecutionContextAllocationStrategy::kSTATIC) noexcept = 0;
  IExecutionContext* createExecutionContextWithoutDeviceMemory() noexcept {
    return createExecutionContext();
  }
  virtual IEngineInspector* createEngineInspector() const noexcept = 0;
  virtual IHostMemory* serialize() const noexcept = 0;
};

/// Loads onto the GPU that is current in CUDA, or the CPU on a machine with no GPU.
class IRuntime : public INoCopy {
 public:
  virtual ICudaEngine* deserializeCudaEngine(void const* bytes, std::size_t size) noexcept = 0;
  virtual ICudaEngine* deserializeCudaEngine(IStreamReader& reader) noexcept = 0;
  virtual ILogger* getLogger() const noexcept = 0;
  int32_t getNbDLACores() const noexcept { return 0; }
  void setDLACore(int32_t /*core*/) noexcept {}
  void setEngineHostCodeAllowed(bool /*is_allowed*/) noexcept {}
};

IRuntime* createInferRuntime(ILogger& logger) noexcept;

}  // namespace nvinfer1

inline int32_t getInferLibVersion() noexcept { return NV_TENSORRT_VERSION; }

#include "context.h"

#include "tensorrt/context.h"
#include "values.h"

namespace taut::nvinfer {
namespace {

using nvinfer1::IOutputAllocator;

class ExecutionContext final : public nvinfer1::IExecutionContext {
 public:
  ExecutionContext(const nvinfer1::ICudaEngine& engine, std::shared_ptr<tensorrt::LoadedPlan> plan,
                   SharedReporter reporter)
      : engine_(engine),
        reporter_(std::move(reporter)),
        allocators_(plan->tensors().size()),
        context_(std::move(plan)) {}

  const nvinfer1::ICudaEngine& getEngine() const noexcept override { return engine_; }
  void setName(const char* name) noexcept override { name_ = text_of(name); }
  const char* getName() const noexcept override { return name_.c_str(); }

  bool setOptimizationProfileAsync(int32_t profile, cudaStream_t /*stream*/) noexcept override {
    return reporter_->succeeds(__func__, [&] { context_.set_profile(profile); });
  }
  int32_t getOptimizationProfile() const noexcept override { return context_.profile(); }

  bool setInputShape(const char* name, const nvinfer1::Dims& shape) noexcept override {
    return reporter_->succeeds(__func__,
                               [&] { context_.set_input_shape(number(name), to_shape(shape)); });
  }
  nvinfer1::Dims getTensorShape(const char* name) const noexcept override {
    return reporter_->attempt(__func__, kNoDims,
                              [&] { return dims_of(context_.shape(number(name))); });
  }
  nvinfer1::Dims getTensorStrides(const char* name) const noexcept override {
    nvinfer1::Dims dims = getTensorShape(name);
    int64_t stride = 1;
    for (int axis = dims.nbDims - 1; axis >= 0; --axis) {
      const int64_t size = std::exchange(dims.d[axis], stride);
      stride = size < 0 || stride < 0 ? -1 : stride * size;
    }
    return dims;
  }
  bool allInputDimensionsSpecified() const noexcept override {
    return context_.missing_shapes().empty();
  }
  int32_t inferShapes(int32_t room, const char** names) noexcept override {
    return reporter_->attempt(__func__, -1, [&] {
      const std::vector<std::string> missing = context_.infer_shapes();
      for (int i = 0; i < std::min(room, length(missing)); ++i)
        names[i] = context_.plan().tensors()[number(missing[i].c_str())].name.c_str();
      return length(missing);
    });
  }
  int64_t getMaxOutputSize(const char* name) const noexcept override {
    return reporter_->attempt(__func__, int64_t{-1},
                              [&] { return context_.max_output_bytes(number(name)); });
  }

  bool setTensorAddress(const char* name, void* address) noexcept override {
    return reporter_->succeeds(__func__, [&] { context_.set_address(number(name), address); });
  }
  void* getOutputTensorAddress(const char* name) const noexcept override {
    return reporter_->attempt<void*>(__func__, nullptr,
                                     [&] { return context_.address(number(name)); });
  }
  bool setOutputAllocator(const char* name, IOutputAllocator* allocator) noexcept override {
    return reporter_->succeeds(__func__, [&] {
      const int output = number(name);
      context_.set_output_callbacks(output, allocator != nullptr
                                                ? std::optional(callbacks_of(*allocator, output))
                                                : std::nullopt);
      allocators_[output] = allocator;
    });
  }
  IOutputAllocator* getOutputAllocator(const char* name) const noexcept override {
    return reporter_->attempt<IOutputAllocator*>(__func__, nullptr,
                                                 [&] { return allocators_[number(name)]; });
  }

  std::size_t updateDeviceMemorySizeForShapes() noexcept override {
    return reporter_->attempt(__func__, int64_t{0}, [&] { return context_.needed_memory_bytes(); });
  }
  void setDeviceMemory(void* memory) noexcept override {
    reporter_->succeeds(__func__,
                        [&] { context_.set_memory(memory, context_.plan().memory_bytes()); });
  }
  void setDeviceMemoryV2(void* memory, int64_t bytes) noexcept override {
    context_.set_memory(memory, bytes);
  }

  void setProfiler(nvinfer1::IProfiler* profiler) noexcept override {
    const auto report = [profiler](const std::string& layer, double milliseconds) {
      profiler->reportLayerTime(layer.c_str(), static_cast<float>(milliseconds));
    };
    profiler_ = profiler;
    context_.set_profiler(profiler != nullptr ? tensorrt::AddressedContext::Profiler(report)
                                              : nullptr);
  }
  nvinfer1::IProfiler* getProfiler() const noexcept override { return profiler_; }

  bool enqueueV3(cudaStream_t stream) noexcept override {
    return reporter_->succeeds(__func__, [&] { context_.enqueue({stream}); });
  }
  void setWaitsForFaults(bool waits) noexcept override { context_.set_waits_for_faults(waits); }
  bool executeV2(void* const* addresses) noexcept override {
    return reporter_->succeeds(__func__, [&] {
      context_.execute({addresses, addresses != nullptr ? allocators_.size() : 0});
    });
  }

 private:
  int number(const char* name) const { return context_.plan().number_of(text_of(name)); }

  tensorrt::OutputCallbacks callbacks_of(IOutputAllocator& allocator, int output) const {
    const char* name = context_.plan().tensors()[output].name.c_str();
    return {
        [&allocator, name](void* current, int64_t bytes, Stream stream) {
          constexpr uint64_t kAlignment = 256;
          return allocator.reallocateOutputAsync(name, current, bytes, kAlignment,
                                                 static_cast<cudaStream_t>(stream.handle));
        },
        [&allocator, name](const Shape& shape) { allocator.notifyShape(name, dims_of(shape)); }};
  }

  const nvinfer1::ICudaEngine& engine_;
  SharedReporter reporter_;
  std::string name_;
  std::vector<IOutputAllocator*> allocators_;  ///< By the tensor's number.
  nvinfer1::IProfiler* profiler_ = nullptr;
  mutable tensorrt::AddressedContext context_;  ///< It works out shapes when they are asked for.
};

}  // namespace

nvinfer1::IExecutionContext* make_context(const nvinfer1::ICudaEngine& engine,
                                          std::shared_ptr<tensorrt::LoadedPlan> plan,
                                          SharedReporter reporter) {
  return new ExecutionContext(engine, std::move(plan), std::move(reporter));
}

}  // namespace taut::nvinfer

#include "engine.h"

#include "context.h"
#include "tensorrt/device.h"
#include "tensorrt/layers.h"
#include "tensorrt/types.h"
#include "values.h"

namespace taut::nvinfer {
namespace {

using nvinfer1::LayerInformationFormat;
using tensorrt::LoadedPlan;

class EngineInspector final : public nvinfer1::IEngineInspector {
 public:
  EngineInspector(const LoadedPlan& plan, SharedReporter reporter)
      : all_(tensorrt::describe_layers(plan.program(), true)), reporter_(std::move(reporter)) {}

  const char* getLayerInformation(int32_t layer,
                                  LayerInformationFormat /*format*/) const noexcept override {
    return reporter_->attempt<const char*>(__func__, nullptr, [&] {
      const Json& layers = all_["Layers"];
      if (layer < 0 || layer >= length(layers))
        fail(ErrorCode::invalid_argument, "there is no layer {}: the engine has {}", layer,
             layers.size());
      return (text_ = json_text(layers[layer])).c_str();
    });
  }

  const char* getEngineInformation(LayerInformationFormat format) const noexcept override {
    return reporter_->attempt<const char*>(__func__, nullptr, [&] {
      const auto line = [](const Json& layer) { return json_text(layer); };
      text_ = format == LayerInformationFormat::kJSON
                  ? json_text(all_, 2)
                  : join(transformed(all_["Layers"], line), "\n");
      return text_.c_str();
    });
  }

 private:
  Json all_;
  SharedReporter reporter_;
  mutable std::string text_;
};

class CudaEngine final : public nvinfer1::ICudaEngine {
 public:
  CudaEngine(Plan plan, SharedReporter reporter)
      : plan_(std::make_shared<LoadedPlan>(std::move(plan), tensorrt::current_device())),
        reporter_(std::move(reporter)) {}

  int32_t getNbIOTensors() const noexcept override { return length(plan_->tensors()); }
  const char* getIOTensorName(int32_t index) const noexcept override {
    if (index >= 0 && index < getNbIOTensors()) return plan_->tensors()[index].name.c_str();
    reporter_->report(__func__,
                      format("there is no tensor {}: the engine has {}", index, getNbIOTensors()));
    return nullptr;
  }
  nvinfer1::TensorIOMode getTensorIOMode(const char* name) const noexcept override {
    using enum nvinfer1::TensorIOMode;
    const auto& tensors = plan_->tensors();
    const auto found = std::ranges::find(tensors, text_of(name), &TensorInfo::name);
    if (found == tensors.end()) return kNONE;
    return found - tensors.begin() < plan_->input_count() ? kINPUT : kOUTPUT;
  }
  nvinfer1::Dims getTensorShape(const char* name) const noexcept override {
    return reporter_->attempt(__func__, kNoDims, [&] { return dims_of(tensor(name).shape); });
  }
  nvinfer1::DataType getTensorDataType(const char* name) const noexcept override {
    return reporter_->attempt(__func__, nvinfer1::DataType::kFLOAT,
                              [&] { return tensorrt::to_tensorrt(tensor(name).type); });
  }
  int32_t getTensorBytesPerComponent(const char* name,
                                     int32_t /*profile*/) const noexcept override {
    return reporter_->attempt(__func__, -1, [&] { return storage_bytes(tensor(name).type, 1); });
  }
  int32_t getNbOptimizationProfiles() const noexcept override { return plan_->profile_count(); }
  nvinfer1::Dims getProfileShape(const char* name, int32_t profile,
                                 nvinfer1::OptProfileSelector which) const noexcept override {
    return reporter_->attempt(__func__, kNoDims, [&] {
      const ShapeRange range = plan_->shape_range(plan_->number_of(text_of(name)), profile);
      return dims_of(std::array{range.min, range.opt, range.max}.at(static_cast<int>(which)));
    });
  }

  int32_t getNbLayers() const noexcept override {
    return reporter_->attempt(__func__, 0, [&] { return length(plan_->program().tasks); });
  }
  bool isRefittable() const noexcept override { return plan_->is_refittable(); }
  int64_t getDeviceMemorySizeV2() const noexcept override {
    return reporter_->attempt(__func__, int64_t{0}, [&] { return plan_->memory_bytes(); });
  }
  int64_t getDeviceMemorySizeForProfileV2(int32_t profile) const noexcept override {
    return reporter_->attempt(__func__, int64_t{0}, [&] { return plan_->memory_bytes(profile); });
  }

  int64_t getStreamableWeightsSize() const noexcept override {
    return reporter_->attempt(__func__, int64_t{0},
                              [&] { return plan_->streamable_weights().total; });
  }
  bool setWeightStreamingBudgetV2(int64_t bytes) noexcept override {
    return reporter_->attempt(__func__, false, [&] {
      plan_->set_weight_budget(bytes);
      return true;
    });
  }
  int64_t getWeightStreamingBudgetV2() const noexcept override {
    return reporter_->attempt(__func__, int64_t{0}, [&] { return plan_->weight_budget(); });
  }
  int64_t getWeightStreamingAutomaticBudget() const noexcept override {
    return reporter_->attempt(__func__, int64_t{0},
                              [&] { return plan_->automatic_weight_budget(); });
  }
  int64_t getWeightStreamingScratchMemorySize() const noexcept override {
    return reporter_->attempt(__func__, int64_t{0},
                              [&] { return plan_->streamable_weights().staging; });
  }

  nvinfer1::IExecutionContext* createExecutionContext(
      nvinfer1::ExecutionContextAllocationStrategy /*strategy*/) noexcept override {
    return reporter_->attempt<nvinfer1::IExecutionContext*>(
        __func__, nullptr, [&] { return make_context(*this, plan_, reporter_); });
  }
  nvinfer1::IEngineInspector* createEngineInspector() const noexcept override {
    return reporter_->attempt<nvinfer1::IEngineInspector*>(__func__, nullptr, [&] {
      return std::make_unique<EngineInspector>(*plan_, reporter_).release();
    });
  }
  nvinfer1::IHostMemory* serialize() const noexcept override {
    return reporter_->attempt<nvinfer1::IHostMemory*>(__func__, nullptr, [&] {
      return std::make_unique<HostMemory<std::vector<std::byte>>>(plan_->plan().serialize())
          .release();
    });
  }

 private:
  const TensorInfo& tensor(const char* name) const {
    return plan_->tensors()[plan_->number_of(text_of(name))];
  }

  std::shared_ptr<LoadedPlan> plan_;
  SharedReporter reporter_;
};

class Runtime final : public nvinfer1::IRuntime {
 public:
  explicit Runtime(nvinfer1::ILogger& logger) : reporter_(std::make_shared<Reporter>(logger)) {}

  nvinfer1::ICudaEngine* deserializeCudaEngine(const void* bytes,
                                               std::size_t size) noexcept override {
    return reporter_->attempt<nvinfer1::ICudaEngine*>(__func__, nullptr, [&] {
      const std::string_view given = bytes_of(bytes, size);
      return make_engine(Plan::deserialize(std::as_bytes(std::span(given))), reporter_);
    });
  }
  nvinfer1::ICudaEngine* deserializeCudaEngine(nvinfer1::IStreamReader& reader) noexcept override {
    return reporter_->attempt<nvinfer1::ICudaEngine*>(__func__, nullptr, [&] {
      std::string all;
      std::string part(std::size_t{1} << 20, '\0');
      for (int64_t count = 0; (count = reader.read(part.data(), std::ssize(part))) > 0;)
        all.append(part, 0, count);
      return deserializeCudaEngine(all.data(), all.size());
    });
  }
  nvinfer1::ILogger* getLogger() const noexcept override { return &reporter_->logger(); }

 private:
  SharedReporter reporter_;
};

}  // namespace

nvinfer1::ICudaEngine* make_engine(Plan plan, SharedReporter reporter) {
  return new CudaEngine(std::move(plan), std::move(reporter));
}

}  // namespace taut::nvinfer

nvinfer1::IRuntime* nvinfer1::createInferRuntime(ILogger& logger) noexcept {
  return new (std::nothrow) taut::nvinfer::Runtime(logger);
}

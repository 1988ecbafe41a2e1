#include "config.h"
#include "engine.h"
#include "network.h"
#include "tensorrt/device.h"

namespace taut::nvinfer {
namespace {

using nvinfer1::IBuilderConfig;
using nvinfer1::INetworkDefinition;

Plan build_plan(INetworkDefinition& given, IBuilderConfig& config) {
  const auto& network = static_cast<const NetworkDefinition&>(given);
  tensorrt::Settings settings = static_cast<const Config&>(config).settings();
  settings.is_strongly_typed =
      network.getFlag(nvinfer1::NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
  settings.layer_precisions = network.layer_precisions();
  return tensorrt::build(network.edited(), settings, tensorrt::current_device());
}

class InferBuilder final : public nvinfer1::IBuilder {
 public:
  explicit InferBuilder(nvinfer1::ILogger& logger)
      : reporter_(std::make_shared<Reporter>(logger)) {}

  INetworkDefinition* createNetworkV2(
      nvinfer1::NetworkDefinitionCreationFlags flags) noexcept override {
    return new (std::nothrow) NetworkDefinition(flags, reporter_);
  }
  IBuilderConfig* createBuilderConfig() noexcept override {
    return new (std::nothrow) Config(reporter_);
  }
  nvinfer1::IOptimizationProfile* createOptimizationProfile() noexcept override {
    return &profiles_.emplace_back(reporter_);
  }
  nvinfer1::IHostMemory* buildSerializedNetwork(INetworkDefinition& network,
                                                IBuilderConfig& config) noexcept override {
    return reporter_->attempt<nvinfer1::IHostMemory*>(__func__, nullptr, [&] {
      return std::make_unique<HostMemory<std::vector<std::byte>>>(
                 build_plan(network, config).serialize())
          .release();
    });
  }
  nvinfer1::ICudaEngine* buildEngineWithConfig(INetworkDefinition& network,
                                               IBuilderConfig& config) noexcept override {
    return reporter_->attempt<nvinfer1::ICudaEngine*>(
        __func__, nullptr, [&] { return make_engine(build_plan(network, config), reporter_); });
  }
  nvinfer1::ILogger* getLogger() const noexcept override { return &reporter_->logger(); }

 private:
  SharedReporter reporter_;
  std::deque<OptimizationProfile> profiles_;
};

}  // namespace
}  // namespace taut::nvinfer

nvinfer1::IBuilder* nvinfer1::createInferBuilder(ILogger& logger) noexcept {
  return new (std::nothrow) taut::nvinfer::InferBuilder(logger);
}

// A program as TensorRT's users write them, which names nothing of Taut's. It parses, builds,
// saves, loads and enqueues. usage: usual_program MODEL ENGINE fp32|fp16|int8 < input > outputs
#include <NvInfer.h>
#include <NvInferPlugin.h>
#include <NvOnnxParser.h>
#include <cuda_runtime_api.h>

#include <fstream>
#include <iostream>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

using namespace nvinfer1;

namespace {

constexpr int kWidth = 128;

class Logger : public ILogger {
  void log(Severity severity, const char* message) noexcept override {
    if (severity <= Severity::kWARNING) std::cerr << message << "\n";
  }
} logger;

class Calibrator : public IInt8MinMaxCalibrator {
 public:
  explicit Calibrator(void* batch) : batch_(batch) {}

  int32_t getBatchSize() const noexcept override { return 1; }
  bool getBatch(void* bindings[], const char*[], int32_t) noexcept override {
    bindings[0] = batch_;
    return count_++ == 0;
  }
  const void* readCalibrationCache(std::size_t&) noexcept override { return nullptr; }
  void writeCalibrationCache(const void*, std::size_t size) noexcept override {
    std::cerr << "calibrated: " << (size > 0) << "\n";
  }

 private:
  void* batch_;
  int count_ = 0;
};

struct Allocator : IOutputAllocator {
  void* reallocateOutput(const char*, void*, uint64_t size, uint64_t) noexcept override {
    cudaFree(memory);
    cudaMalloc(&memory, size);
    return memory;
  }
  void notifyShape(const char*, const Dims& dims) noexcept override { shape = dims; }

  void* memory = nullptr;
  Dims shape{};
};

bool build(const char* model, const char* path, const std::string& precision, void* input,
           int rows) {
  std::unique_ptr<IBuilder> builder(createInferBuilder(logger));
  std::unique_ptr<INetworkDefinition> network(builder->createNetworkV2(0));
  std::unique_ptr<nvonnxparser::IParser> parser(nvonnxparser::createParser(*network, logger));
  if (!parser->parseFromFile(model, static_cast<int>(ILogger::Severity::kWARNING))) {
    for (int i = 0; i < parser->getNbErrors(); ++i)
      std::cerr << "parser: " << parser->getError(i)->nodeOperator() << "\n";
    return false;
  }
  network->getInput(0)->setName("input");
  for (int i = 0; i < network->getNbLayers(); ++i) {
    ILayer* layer = network->getLayer(i);
    if (layer->getType() != LayerType::kACTIVATION) continue;
    layer->setPrecision(DataType::kFLOAT);
    network->markOutput(*layer->getOutput(0));
  }

  std::unique_ptr<IBuilderConfig> config(builder->createBuilderConfig());
  IOptimizationProfile* profile = builder->createOptimizationProfile();
  profile->setDimensions("input", OptProfileSelector::kMIN, Dims2(1, kWidth));
  profile->setDimensions("input", OptProfileSelector::kOPT, Dims2(rows, kWidth));
  profile->setDimensions("input", OptProfileSelector::kMAX, Dims2(64, kWidth));
  config->addOptimizationProfile(profile);
  config->setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, 1U << 28);
  config->clearFlag(BuilderFlag::kTF32);
  Calibrator calibrator(input);
  if (precision == "fp16" && builder->platformHasFastFp16()) config->setFlag(BuilderFlag::kFP16);
  if (precision == "int8") {
    config->setFlag(BuilderFlag::kINT8);
    config->setInt8Calibrator(&calibrator);
  }
  std::unique_ptr<ITimingCache> cache(config->createTimingCache(nullptr, 0));
  config->setTimingCache(*cache, false);
  std::unique_ptr<IHostMemory> plan(builder->buildSerializedNetwork(*network, *config));
  if (!plan) return false;
  std::ofstream file(path, std::ios::binary);
  return file.write(static_cast<const char*>(plan->data()), plan->size()).good();
}

bool infer(const char* path, void* input, int rows) {
  std::ifstream file(path, std::ios::binary);
  const std::vector<char> plan{std::istreambuf_iterator<char>(file), {}};
  std::unique_ptr<IRuntime> runtime(createInferRuntime(logger));
  std::unique_ptr<ICudaEngine> engine(runtime->deserializeCudaEngine(plan.data(), plan.size()));
  if (!engine) return false;
  std::unique_ptr<IExecutionContext> context(engine->createExecutionContext());
  if (!context->setInputShape("input", Dims2(rows, kWidth))) return false;
  context->setTensorAddress("input", input);

  // The first output has an address, and the second an allocator.
  const char* first = engine->getIOTensorName(1);
  const Dims shape = context->getTensorShape(first);
  std::vector<float> result(shape.d[0] * shape.d[1]);
  const std::size_t bytes = result.size() * sizeof(float);
  void* output = nullptr;
  Allocator allocator;
  cudaMalloc(&output, bytes);
  context->setTensorAddress(first, output);
  context->setOutputAllocator(engine->getIOTensorName(2), &allocator);

  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);
  if (!context->enqueueV3(stream) || allocator.shape.d[0] != rows) return false;
  for (void* memory : {output, allocator.memory}) {
    cudaMemcpyAsync(result.data(), memory, bytes, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    std::cout.write(reinterpret_cast<const char*>(result.data()), bytes);
  }
  return cudaStreamDestroy(stream) == cudaSuccess;
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 4 || !initLibNvInferPlugins(&logger, "")) return 2;
  const std::vector<char> data{std::istreambuf_iterator<char>(std::cin), {}};
  const int rows = static_cast<int>(data.size() / sizeof(float) / kWidth);
  void* input = nullptr;
  cudaMalloc(&input, data.size());
  cudaMemcpy(input, data.data(), data.size(), cudaMemcpyHostToDevice);
  return build(arguments[1], arguments[2], arguments[3], input, rows) &&
                 infer(arguments[2], input, rows)
             ? 0
             : 1;
}

// Launches Taut's own kernels.
#include <array>
#include <limits>

#include "backends/cuda/run/gpu.h"

namespace taut::cuda {
namespace {

class OwnKernel : public runtime::Kernel {
 public:
  OwnKernel(const Gpu& gpu, KernelStep step) : gpu_(gpu), step_(std::move(step)) {
    TAUT_CU(cuModuleLoadData, &module_, step_.cubin.data());
    TAUT_CU(cuModuleGetFunction, &function_, module_, step_.name.c_str());
    TAUT_CU(cuFuncSetAttribute, function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            step_.shared_bytes);
  }
  OwnKernel(const OwnKernel&) = delete;
  OwnKernel& operator=(const OwnKernel&) = delete;
  ~OwnKernel() override {
    const SetupScope scope(gpu_.context());
    TAUT_CU_TRY(cuModuleUnload, module_);
  }

  std::unique_ptr<runtime::Launch> prepare(const Bindings& sizes) const override;

 private:
  friend class OwnLaunch;

  const Gpu& gpu_;
  KernelStep step_;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
};

class OwnLaunch : public Launch {
 public:
  OwnLaunch(const OwnKernel& kernel, const Bindings& sizes)
      : kernel_(kernel), step_(kernel.step_), sizes_(evaluate(step_.sizes, sizes)) {
    const int64_t blocks = evaluate(step_.blocks, sizes);
    if (blocks > std::numeric_limits<int>::max())
      fail(ErrorCode::unsupported, "{} blocks are too many for one launch", blocks);
    blocks_ = static_cast<unsigned>(blocks);
  }

  void start(const runtime::Call& call, const LaunchSite& site) const override {
    if (blocks_ == 0) return;
    CUlaunchAttribute overlap{};
    overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    overlap.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config{blocks_,
                                1,
                                1,
                                static_cast<unsigned>(step_.threads),
                                1,
                                1,
                                static_cast<unsigned>(step_.shared_bytes),
                                site.stream,
                                &overlap,
                                kernel_.gpu_.capability() >= 90 ? 1U : 0U};
    std::vector<int64_t> words = argument(call, site);
    std::array<void*, 1> arguments{words.data()};
    TAUT_CU(cuLaunchKernelEx, &config, kernel_.function_, arguments.data(), nullptr);
  }

  bool is_rebindable() const override { return blocks_ > 0; }

  void rebind(CUgraphExec graph, CUgraphNode node, const runtime::Call& call,
              const LaunchSite& site) const override {
    std::vector<int64_t> words = argument(call, site);
    std::array<void*, 1> arguments{words.data()};
    const CUDA_KERNEL_NODE_PARAMS parameters{kernel_.function_,
                                             blocks_,
                                             1,
                                             1,
                                             static_cast<unsigned>(step_.threads),
                                             1,
                                             1,
                                             static_cast<unsigned>(step_.shared_bytes),
                                             arguments.data(),
                                             nullptr,
                                             nullptr,
                                             nullptr};
    TAUT_CU(cuGraphExecKernelNodeSetParams, graph, node, &parameters);
  }

 private:
  std::vector<int64_t> argument(const runtime::Call& call, const LaunchSite& site) const {
    auto words = transformed(
        step_.buffers, [&](int buffer) { return reinterpret_cast<int64_t>(call.buffers[buffer]); });
    words.insert(words.end(), sizes_.begin(), sizes_.end());
    words.insert(words.end(), {reinterpret_cast<int64_t>(site.fault), call.tag});
    return words;
  }

  const OwnKernel& kernel_;
  const KernelStep& step_;
  std::vector<int64_t> sizes_;
  unsigned blocks_ = 0;
};

std::unique_ptr<runtime::Launch> OwnKernel::prepare(const Bindings& sizes) const {
  return std::make_unique<OwnLaunch>(*this, sizes);
}

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(const Gpu& gpu, KernelStep step) {
  return std::make_unique<OwnKernel>(gpu, std::move(step));
}

}  // namespace taut::cuda

// Launches Taut's own kernels.
#include <array>
#include <limits>

#include "backends/cuda/run/gpu.h"
#include "backends/cuda/run/launch_limits.h"
#include "backends/cuda/run/sparse_weights.h"
#include "backends/cuda/run/tensor_map.h"

namespace taut::cuda {
namespace {

CUmodule load_cubin(const std::string& cubin) {
  CUmodule module = nullptr;
  const CUresult result = TAUT_CU_TRY(cuModuleLoadData, &module, cubin.data());
  if ((result == CUDA_ERROR_INVALID_IMAGE || result == CUDA_ERROR_NO_BINARY_FOR_GPU) &&
      driver_version() / 1000 < kNewestCuda) {
    fail(ErrorCode::incompatible_plan,
         "the NVIDIA driver, which supports CUDA {}, cannot load the plan's kernels; if a later "
         "CUDA compiled them, `taut build PLAN -o PLAN --effort normal` compiles them again",
         version_text(driver_version()));
  }
  check(result, "cuModuleLoadData");
  return module;
}

class GeneratedKernel : public runtime::Kernel {
 public:
  GeneratedKernel(const Gpu& gpu, KernelStep step) : gpu_(gpu), step_(std::move(step)) {
    if (const auto reason = why_cannot_launch(step_, gpu.architecture()))
      fail(ErrorCode::unsupported, "{}", *reason);
    CUmodule module = load_cubin(step_.cubin);
    module_ = {module, [&gpu](CUmodule loaded) {
                 const SetupScope scope(gpu.context());
                 TAUT_CU_TRY(cuModuleUnload, loaded);
               }};
    TAUT_CU(cuModuleGetFunction, &function_, module, step_.name.c_str());
    TAUT_CU(cuFuncSetAttribute, function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            step_.shared_bytes);
    if (step_.shares_sm || (!step_.tensor_maps.empty() && !step_.needs_l1)) {  // TMA bypasses L1
      TAUT_CU(cuFuncSetAttribute, function_, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
              CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
    }
    int registers = 0;
    TAUT_CU(cuFuncGetAttribute, &registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function_);
    if (registers < step_.least_registers)
      fail(ErrorCode::unsupported, "{} has too few registers for its warps to reallocate",
           step_.name);
    if (!step_.persistent) return;
    int each = 0;
    TAUT_CU(cuOccupancyMaxActiveBlocksPerMultiprocessor, &each, function_, step_.threads,
            step_.shared_bytes);
    most_blocks_ =
        int64_t{std::max(each, 1)} * gpu.info().processors / step_.cluster * step_.cluster;
  }

  std::unique_ptr<runtime::Launch> prepare(const Bindings& sizes) const override;

  std::optional<int> packed_buffer() const override {
    const int buffer = step_.sparse_weights.buffer;
    return buffer >= 0 ? std::optional(buffer) : std::nullopt;
  }
  runtime::Memory pack(const void* contents) const override {
    const auto packed = std::make_shared<Tensor>(compress(step_.sparse_weights, contents));
    return {packed, packed->data()};
  }

 private:
  friend class GeneratedLaunch;

  const Gpu& gpu_;
  KernelStep step_;
  std::shared_ptr<CUmod_st> module_;
  CUfunction function_ = nullptr;
  int64_t most_blocks_ = kUnbounded;
};

class GeneratedLaunch : public Launch {
 public:
  GeneratedLaunch(const GeneratedKernel& kernel, const Bindings& sizes)
      : kernel_(kernel),
        step_(kernel.step_),
        sizes_(evaluate(step_.sizes, sizes)),
        maps_(transformed(step_.tensor_maps,
                          [&](const TensorMapSpec& spec) { return BoundTensorMap(spec, sizes); })) {
    const int64_t blocks = std::min(evaluate(step_.blocks, sizes), kernel.most_blocks_);
    if (blocks > std::numeric_limits<int>::max())
      fail(ErrorCode::unsupported, "{} blocks are too many for one launch", blocks);
    blocks_ = static_cast<unsigned>(blocks);
  }

  void start(const runtime::Call& call, const LaunchSite& site) const override {
    if (blocks_ == 0) return;
    std::array<CUlaunchAttribute, 2> attributes{};
    attributes[0].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[0].value.programmaticStreamSerializationAllowed =
        site.allows_dependent_launch && call.may_start_early && has_graph_edge_data() ? 1 : 0;
    attributes[1].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[1].value.clusterDim = {static_cast<unsigned>(step_.cluster), 1, 1};
    // Every GPU that has clusters has dependent launch.
    unsigned count = has_dependent_launch() ? (step_.cluster > 1 ? 2 : 1) : 0;
    if (step_.cooperative) {
      attributes[0].id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
      attributes[0].value.cooperative = 1;
      count = 1;
    }
    const CUlaunchConfig config{.gridDimX = blocks_,
                                .gridDimY = 1,
                                .gridDimZ = 1,
                                .blockDimX = static_cast<unsigned>(step_.threads),
                                .blockDimY = 1,
                                .blockDimZ = 1,
                                .sharedMemBytes = static_cast<unsigned>(step_.shared_bytes),
                                .hStream = site.stream,
                                .attrs = attributes.data(),
                                .numAttrs = count};
    with_arguments(call, site, [&](void** arguments) {
      TAUT_CU(cuLaunchKernelEx, &config, kernel_.function_, arguments, nullptr);
    });
  }

  bool can_overlap() const override { return blocks_ > 0 && has_dependent_launch(); }
  bool can_reverse() const override { return true; }
  bool pins_address(int /*buffer*/) const override { return false; }
  bool uses(int buffer) const override {
    return contains(step_.buffers, buffer) ||
           std::ranges::count(step_.tensor_maps, buffer, &TensorMapSpec::buffer) > 0;
  }
  bool fits_conditional_node() const override { return !step_.cooperative; }

  /// An empty launch has no node.
  bool can_replace(const runtime::Launch& old) const override {
    return (blocks_ == 0) == (static_cast<const GeneratedLaunch&>(old).blocks_ == 0);
  }

  void rebind(CUgraphExec graph, CUgraphNode node, const runtime::Call& call,
              const LaunchSite& site) const override {
    with_arguments(call, site, [&](void** arguments) {
      const CUDA_KERNEL_NODE_PARAMS parameters{
          .func = kernel_.function_,
          .gridDimX = blocks_,
          .gridDimY = 1,
          .gridDimZ = 1,
          .blockDimX = static_cast<unsigned>(step_.threads),
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = static_cast<unsigned>(step_.shared_bytes),
          .kernelParams = arguments,
          .extra = nullptr,
          .kern = nullptr,
          .ctx = nullptr};
      TAUT_CU(cuGraphExecKernelNodeSetParams, graph, node, &parameters);
    });
  }

 private:
  bool has_dependent_launch() const {
    return kernel_.gpu_.architecture().has.dependent_launch && !step_.cooperative;
  }

  template <class Use>
  void with_arguments(const runtime::Call& call, const LaunchSite& site, const Use& use) const {
    auto words = transformed(
        step_.buffers, [&](int buffer) { return reinterpret_cast<int64_t>(call.buffers[buffer]); });
    words.insert(words.end(), sizes_.begin(), sizes_.end());
    constexpr int64_t kMostFetchingBlocks = 128;  // as DependentLaunch::begin has it
    const auto ahead = static_cast<int64_t>(call.ahead.size() / 16 * 16);
    const int64_t share =
        round_up(ceil_div(ahead, std::min<int64_t>(blocks_, kMostFetchingBlocks)), 1024);
    const int64_t flags =
        (call.is_independent ? 1 : 0) | (call.releases_early ? int64_t{1} << 32 : 0);
    words.insert(words.end(),
                 {reinterpret_cast<int64_t>(site.fault + call.tag % LaunchSite::kFaultWords),
                  call.tag, flags, reinterpret_cast<int64_t>(call.ahead.data()), ahead, share,
                  call.is_reversed ? 1 : 0});
    auto maps =
        transformed(maps_, [&](const BoundTensorMap& map) { return map.encode(call.buffers); });
    std::array<void*, 2> arguments{words.data(), maps.data()};
    use(arguments.data());
  }

  const GeneratedKernel& kernel_;
  const KernelStep& step_;
  std::vector<int64_t> sizes_;
  std::vector<BoundTensorMap> maps_;
  unsigned blocks_ = 0;
};

std::unique_ptr<runtime::Launch> GeneratedKernel::prepare(const Bindings& sizes) const {
  return std::make_unique<GeneratedLaunch>(*this, sizes);
}

}  // namespace

std::unique_ptr<runtime::Kernel> load_step(const Gpu& gpu, KernelStep step) {
  return std::make_unique<GeneratedKernel>(gpu, std::move(step));
}

}  // namespace taut::cuda

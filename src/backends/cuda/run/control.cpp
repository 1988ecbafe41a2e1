// Launches the kernels of control_kernels.h.
#include <array>
#include <map>
#include <mutex>

#include "backends/cuda/run/control_kernels.h"
#include "backends/cuda/run/graph.h"

namespace taut::cuda {
namespace {

/// Each is loaded once for a GPU, and lasts as long as that does.
CUfunction control_kernel(const Gpu& gpu, const std::string& name,
                          std::initializer_list<std::string_view> ptx) {
  static std::mutex mutex;
  static std::map<std::pair<const Gpu*, std::string>, CUfunction> loaded;
  const std::scoped_lock lock(mutex);
  if (const auto known = loaded.find({&gpu, name}); known != loaded.end()) return known->second;
  const SetupScope scope(gpu.context());
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  TAUT_CU(cuModuleLoadData, &module, join(ptx, "").c_str());
  TAUT_CU(cuModuleGetFunction, &function, module, name.c_str());
  return loaded[{&gpu, name}] = function;
}

void launch_one_thread(CUfunction function, void** arguments, CUstream stream) {
  TAUT_CU(cuLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
}

class CopyRowsLaunch : public Launch {
 public:
  CopyRowsLaunch(const Gpu& gpu, std::vector<runtime::Copy> copies)
      : function_(control_kernel(gpu, "copy_rows", {kCopyRowsPtx})),
        copies_(std::move(copies)),
        most_blocks_(int64_t{8} * gpu.info().processors) {}

  bool pins_address(int /*buffer*/) const override { return false; }

  void start(const runtime::Call& call, const LaunchSite& site) const override {
    with_parameters(call, [&](const CUDA_KERNEL_NODE_PARAMS& node) {
      TAUT_CU(cuLaunchKernel, function_, node.gridDimX, node.gridDimY, 1, kThreads, 1, 1, 0,
              site.stream, node.kernelParams, nullptr);
    });
  }

  void rebind(CUgraphExec graph, CUgraphNode node, const runtime::Call& call,
              const LaunchSite& /*site*/) const override {
    with_parameters(call, [&](const CUDA_KERNEL_NODE_PARAMS& parameters) {
      TAUT_CU(cuGraphExecKernelNodeSetParams, graph, node, &parameters);
    });
  }

 private:
  static constexpr int kThreads = 256;

  static CopyArguments arguments_of(const runtime::Copy& copy, const void* from, void* to) {
    const int64_t bits = reinterpret_cast<int64_t>(from) | reinterpret_cast<int64_t>(to) |
                         copy.row_bytes | copy.from_pitch | copy.to_pitch | copy.trip_stride;
    const int64_t unit = bits % 16 == 0 ? 16 : (bits % 4 == 0 ? 4 : 1);
    const int64_t row_units = copy.row_bytes / unit;
    return {from,
            to,
            copy.rows * row_units,
            row_units,
            copy.from_pitch,
            copy.to_pitch,
            copy.trip_stride,
            unit};
  }

  template <class Use>
  void with_parameters(const runtime::Call& call, const Use& use) const {
    std::array<CopyArguments, runtime::Copy::kMostInOneLaunch> all{};
    static_assert(sizeof all == 1024 && sizeof(CopyArguments) == 64, "as the PTX has them");
    int64_t blocks = 1;
    for (std::size_t i = 0; i < copies_.size(); ++i) {
      all[i] = arguments_of(copies_[i], call.buffers[1 + 2 * i], call.buffers[2 + 2 * i]);
      blocks = std::max(blocks, std::min(ceil_div(all[i].units, kThreads), most_blocks_));
    }
    void* counter = call.buffers[0];
    std::array<void*, 2> arguments{static_cast<void*>(&counter), all.data()};
    CUDA_KERNEL_NODE_PARAMS node{};
    node.func = function_;
    node.gridDimX = static_cast<unsigned>(blocks);
    node.gridDimY = static_cast<unsigned>(copies_.size());
    node.blockDimX = kThreads;
    node.gridDimZ = node.blockDimY = node.blockDimZ = 1;
    node.kernelParams = arguments.data();
    use(node);
  }

  CUfunction function_;
  std::vector<runtime::Copy> copies_;
  int64_t most_blocks_;
};

class CountLaunch : public Launch {
 public:
  CountLaunch(const Gpu& gpu, runtime::Count count)
      : function_(control_kernel(gpu, "count", {kAdvancePtx, kCountPtx})), count_(count) {}

  const runtime::Count& count() const { return count_; }

  void start(const runtime::Call& call, const LaunchSite& site) const override {
    void* counter = call.buffers[runtime::Count::kCounter];
    int64_t restarts = count_.restarts ? 1 : 0;
    std::array<void*, 2> arguments{static_cast<void*>(&counter), &restarts};
    launch_one_thread(function_, arguments.data(), site.stream);
  }

 private:
  CUfunction function_;
  runtime::Count count_;
};

}  // namespace

std::unique_ptr<runtime::Launch> Gpu::prepare_copies(std::vector<runtime::Copy> copies) const {
  return std::make_unique<CopyRowsLaunch>(*this, std::move(copies));
}

std::unique_ptr<runtime::Launch> Gpu::prepare_count(runtime::Count count) const {
  return std::make_unique<CountLaunch>(*this, count);
}

CUfunction deciding_kernel(const Gpu& gpu) {
  return control_kernel(gpu, "decide", {kAdvancePtx, kDecidePtx});
}

void count_and_decide(CUfunction kernel, const runtime::Call& call, CUgraphConditionalHandle handle,
                      const LaunchSite& site) {
  using runtime::Count;
  const Count& count = static_cast<const CountLaunch&>(*call.launch).count();
  const auto word = [](const void* address) { return reinterpret_cast<int64_t>(address); };
  std::array<int64_t, 7> words{word(call.buffers[Count::kCounter]),
                               count.restarts ? 1 : 0,
                               count.limit,
                               word(call.buffers[Count::kLimit]),
                               word(call.buffers[Count::kFlag]),
                               word(site.fault + LaunchSite::kFaultWords),
                               static_cast<int64_t>(handle)};
  std::array<void*, words.size()> arguments{};
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = &words[i];
  launch_one_thread(kernel, arguments.data(), site.stream);
}

}  // namespace taut::cuda

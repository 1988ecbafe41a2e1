#include "backends/cuda/run/gpu.h"

#include <array>
#include <cstdlib>

#include "base/fork.h"
#include "runtime/gpus.h"

namespace taut::cuda {
namespace {

/// Starts the driver.
int count_gpus() {
  const CUresult started = TAUT_CU_TRY(cuInit, 0);
  if (started == CUDA_ERROR_NO_DEVICE) return 0;
  // It says that too where another library has started it before a fork.
  if (started == CUDA_ERROR_NOT_INITIALIZED && fork_depth() > 0) runtime::fail_for_forked_cuda();
  if (started != CUDA_SUCCESS) {
    fail(ErrorCode::device_unavailable, "the NVIDIA driver does not start (CUDA error {}{})",
         static_cast<int>(started),
         started == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
             ? ": its library and its kernel module are of different versions"
             : "");
  }
  runtime::note_cuda_started();
  if (driver_version() / 1000 < kOldestCuda) {
    fail(ErrorCode::device_unavailable,
         "the NVIDIA driver supports CUDA {}, but Taut needs CUDA {} or later",
         version_text(driver_version()), kOldestCuda);
  }
  int count = 0;
  TAUT_CU(cuDeviceGetCount, &count);
  return count;
}

void expect_gpu(int index) {
  const int count = count_gpus();
  if (count == 0) fail(ErrorCode::device_unavailable, "the NVIDIA driver finds no GPU");
  if (index < 0 || index >= count)
    fail(ErrorCode::device_unavailable, "this machine has {} GPU{}", count, count == 1 ? "" : "s");
}

/// $TAUT_EMULATE makes a GPU pass for another, to test that one's kernels.
Architecture as_emulated(const Architecture& real) {
  const char* name = std::getenv("TAUT_EMULATE");
  if (name == nullptr || *name == '\0') return real;
  const std::optional<Architecture> guest = parse_architecture(name);
  if (!guest) {
    fail(ErrorCode::invalid_argument, "TAUT_EMULATE is {}, not a GPU architecture from sm_75 on",
         quote(name));
  }
  return emulate(*guest, real);
}

}  // namespace

Gpu::Gpu(int index) {
  expect_gpu(index);
  TAUT_CU(cuDeviceGet, &device_, index);
  std::array<char, 256> name{};
  TAUT_CU(cuDeviceGetName, name.data(), length(name), device_);
  const int capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  const std::optional<Architecture> architecture = find_architecture(capability);
  if (!architecture) {
    fail(ErrorCode::device_unavailable, "{} is sm_{}, but Taut needs Turing (sm_75) or later",
         name.data(), capability);
  }
  architecture_ = as_emulated(*architecture);
  is_integrated_ = architecture_.is_tegra || attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0;
  std::size_t memory = 0;
  TAUT_CU(cuDeviceTotalMem, &memory, device_);
  info_ = {.name = name.data(),
           .architecture = architecture_.name(),
           .memory_bytes = static_cast<int64_t>(memory),
           .processors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
           .fast_fp16 = true,
           .fast_bf16 = architecture_.has.ampere_math,
           .fast_int8 = true,
           .fast_fp8 = architecture_.has.fp8};
  const CUresult opened = TAUT_CU_TRY(cuDevicePrimaryCtxRetain, &context_, device_);
  if (opened == CUDA_ERROR_OUT_OF_MEMORY)
    fail(ErrorCode::out_of_memory, "{} is out of memory: too little is free to open it",
         info_.name);
  check(opened, "cuDevicePrimaryCtxRetain");
}

int Gpu::attribute(CUdevice_attribute which) const {
  int value = 0;
  TAUT_CU(cuDeviceGetAttribute, &value, which, device_);
  return value;
}

bool Gpu::runs(const std::string& architecture) const {
  const std::optional<Architecture> built_for = parse_architecture(architecture);
  return built_for && architecture_.runs_code_of(*built_for);
}

runtime::Memory Gpu::allocate(int64_t bytes) const {
  if (bytes == 0) return nullptr;
  const SetupScope scope(context_);
  CUdeviceptr address = 0;
  // cp.async reads a whole word, even where it is told to copy only some of its bytes.
  const CUresult result = TAUT_CU_TRY(cuMemAlloc, &address, round_up(bytes, int64_t{4}));
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    fail(ErrorCode::out_of_memory, "cannot allocate {} on {}", bytes_text(bytes), info_.name);
  check(result, "cuMemAlloc");
  return {reinterpret_cast<void*>(address), [context = context_](void* memory) {
            const SetupScope inner(context);
            TAUT_CU_TRY(cuMemFree, device_address(memory));
          }};
}

runtime::Memory Gpu::allocate_pinned(int64_t bytes) const {
  const SetupScope scope(context_);
  void* memory = nullptr;
  const CUresult result = TAUT_CU_TRY(cuMemHostAlloc, &memory, std::max<int64_t>(bytes, 1), 0);
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    fail(ErrorCode::out_of_memory, "cannot pin {} of host memory", bytes_text(bytes));
  check(result, "cuMemHostAlloc");
  return {memory, [context = context_](void* pinned) {
            const SetupScope inner(context);
            TAUT_CU_TRY(cuMemFreeHost, pinned);
          }};
}

bool Gpu::shares(const void* host) const {
  if (!is_integrated_) return false;
  if (attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) != 0) return true;
  // Otherwise it must be pinned, and have the same address on the GPU.
  const SetupScope scope(context_);
  CUdeviceptr mapped = 0;
  return TAUT_CU_TRY(cuPointerGetAttribute, &mapped, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                     device_address(host)) == CUDA_SUCCESS &&
         mapped == device_address(host);
}

int64_t Gpu::free_bytes() const {
  const SetupScope scope(context_);
  std::size_t free = 0, total = 0;
  TAUT_CU(cuMemGetInfo, &free, &total);
  return static_cast<int64_t>(free);
}

void Gpu::copy(void* to, const void* from, int64_t bytes) const {
  if (bytes == 0) return;
  const SetupScope scope(context_);
  TAUT_CU(cuMemcpyAsync, device_address(to), device_address(from), bytes, CU_STREAM_PER_THREAD);
  TAUT_CU(cuStreamSynchronize, CU_STREAM_PER_THREAD);
}

std::unique_ptr<runtime::Kernel> Gpu::load(const plan::Step& step) const {
  const SetupScope scope(context_);
  if (step.kind == KernelStep::kKind) return load_step(*this, from_bytes<KernelStep>(step.payload));
  if (step.kind == CublasStep::kKind) return load_step(*this, from_bytes<CublasStep>(step.payload));
  if (step.kind == CudnnConvolutionStep::kKind)
    return load_step(*this, from_bytes<CudnnConvolutionStep>(step.payload));
  if (step.kind == CudnnAttentionStep::kKind)
    return load_step(*this, from_bytes<CudnnAttentionStep>(step.payload));
  if (step.kind == plan::PluginStep::kKind)
    return load_step(*this, from_bytes<plan::PluginStep>(step.payload));
  if (step.kind == plan::CollectiveStep::kKind)
    return load_step(*this, from_bytes<plan::CollectiveStep>(step.payload));
  fail(ErrorCode::invalid_plan, "the plan has a step of the unknown kind {}", quote(step.kind));
}

std::unique_ptr<runtime::Queue> Gpu::create_queue(const ContextOptions& options) const {
  return make_queue(*this, options.nvtx);
}

}  // namespace taut::cuda

extern "C" int taut_count_gpus() { return taut::cuda::count_gpus(); }

extern "C" taut::runtime::Backend* taut_open_backend(int device_index) {
  return new taut::cuda::Gpu(device_index);
}

// The CUDA back end as the builder sees it.
#include "backends/cuda/compile/estimate.h"
#include "backends/cuda/families/family.h"
#include "backends/cuda/run/cublas.h"
#include "backends/cuda/run/cudnn_plan.h"
#include "backends/cuda/run/launch_limits.h"
#include "base/log.h"

namespace taut::cuda {
namespace {

/// 0 for a library that is missing or not wanted. Taut's own kernels then do its work.
int64_t usable_version(const builder::TargetOptions& options, int64_t (*version)()) {
  constexpr int64_t kAssumed = -1;  // on the machine that a plan built without a GPU will run on
  if (!options.vendor_libraries) return 0;
  if (options.backend == nullptr) return kAssumed;
  try {
    return version();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::device_unavailable) throw;
    log(Severity::warning, "{}; the plan will not use it, and may be much slower", error.what());
    return 0;
  }
}

void check_driver_runs_compiled_code() {
  int real = 0;  // whatever is emulated
  TAUT_CU(cuDriverGetVersion, &real);
  if (nvrtc_version() / 1000 <= real / 1000) return;
  fail(ErrorCode::device_unavailable,
       "the NVIDIA driver supports CUDA {}, so it cannot run what NVRTC {} compiles; install "
       "NVRTC {}, as the wheel's extra cuda{} does",
       version_text(real), version_text(nvrtc_version()), kOldestCuda, kOldestCuda);
}

bool computes_in(const Architecture& architecture, Precision precision) {
  return precision != Precision::bf16 || architecture.has.ampere_math;
}

TargetGpu describe_target(const builder::TargetOptions& options) {
  const std::optional<Architecture> architecture = parse_architecture(options.architecture);
  if (!architecture)
    fail(ErrorCode::invalid_argument, "{} is not a GPU architecture from sm_75 on",
         quote(options.architecture));
  const bool is_turing = !architecture->has.ampere_math;
  if (!computes_in(*architecture, options.precision)) {
    fail(ErrorCode::unsupported, "{} has no bf16 arithmetic; build with the precision fp16 or fp32",
         architecture->name());
  }
  const auto* gpu = static_cast<const Gpu*>(options.backend);
  if (gpu != nullptr) check_driver_runs_compiled_code();
  return {.architecture = *architecture,
          .gpu = gpu,
          .sm_count = gpu != nullptr ? gpu->info().processors : architecture->typical_sm_count,
          .compiler = Compiler(*architecture),
          // tf32 only allows rounding, so a GPU without it computes in float32.
          .precision = is_turing && options.precision == Precision::tf32 ? Precision::fp32
                                                                         : options.precision,
          .allows_wgmma = options.hopper_kernels,
          .allows_libraries = options.vendor_libraries,
          .cublas_version = usable_version(options, cublas_version),
          .cudnn_version = usable_version(options, cudnn_version),
          .is_timed = gpu != nullptr && options.effort != Effort::quick,
          .search_breadth = options.effort == Effort::thorough ? 2 : 1,
          .workspace_limit = std::min(options.workspace_limit, kMostWorkspace),
          .compiles = options.compiles,
          .uses_all_shared_memory = gpu != nullptr || options.assumes_exact_device};
}

std::vector<KernelStep> own_kernels(const plan::Variant& variant) {
  std::vector<KernelStep> kernels;
  for (const plan::Step& step : variant.steps) {
    if (step.kind == KernelStep::kKind) kernels.push_back(from_bytes<KernelStep>(step.payload));
  }
  return kernels;
}

class CudaTarget : public builder::Target {
 public:
  explicit CudaTarget(const builder::TargetOptions& options)
      : target_(describe_target(options)), packs_small_batches_(options.packs_small_batches) {}

  std::string fingerprint() const override {
    return format("{} {} {} {} nvrtc {} cublaslt {} cudnn {} {}", target_.architecture.name(),
                  !target_.why_no_wgmma(), target_.gpu != nullptr ? target_.gpu->info().name : "",
                  target_.sm_count, nvrtc_version(), target_.cublas_version, target_.cudnn_version,
                  builder::module_digest("cuda_build"));
  }

  std::string description() const override {
    std::string compiler = "NVRTC " + version_text(nvrtc_version());
    if (target_.gpu == nullptr) return compiler;
    const auto library = [](int64_t number) {
      return number > 0 ? format("{}", number) : "unused";
    };
    return format("{} with {} SMs, a driver for CUDA {}, {}, cuBLASLt {}, cuDNN {}",
                  target_.gpu->info().name, target_.sm_count, version_text(driver_version()),
                  compiler, library(target_.cublas_version), library(target_.cudnn_version));
  }

  passes::LayoutOptions layout_options() const override {
    return {
        .transposes_weights = true, .computes_attention_bias = true, .reads_strided_stems = true};
  }
  bool has_precision(Precision precision) const override {
    return computes_in(target_.architecture, precision);
  }
  bool has_tensor_cores() const override { return true; }
  bool takes_infinity_for_overflow() const override { return true; }
  bool multiplies_float8() const override { return target_.architecture.has.fp8; }
  bool computes_prologues() const override { return true; }
  bool crops_stores() const override { return true; }
  bool defers_norms() const override { return !target_.why_no_wgmma(); }
  std::vector<builder::ChainMatcher> chain_matchers() const override {
    return list_chain_matchers(target_);
  }
  bool has_costly_launches() const override { return true; }
  bool skips_padding(DataType type, double multiplications) const override {
    constexpr double kFewest = 2e10;  // with fewer, packing would take over a tenth of the time
    return (multiplications >= kFewest || packs_small_batches_) && !target_.why_no_wgmma() &&
           (is_half(type) || is_quantized(type) ||
            (type == DataType::float32 && target_.precision == Precision::tf32));
  }
  bool keeps(ir::Value composite) const override {
    return is_fusible_composite(composite) || any_family_keeps(target_, composite);
  }

  builder::CandidateSet find_candidates(const builder::Problem& problem) const override {
    return ask_families({target_, problem});
  }

  std::vector<std::string_view> families() const override { return list_families(); }

  std::optional<std::string> why_cannot_launch(const plan::Variant& variant) const override {
    for (const KernelStep& kernel : own_kernels(variant)) {
      if (auto reason = cuda::why_cannot_launch(kernel, target_.architecture)) return reason;
    }
    return std::nullopt;
  }

  bool is_portable(const plan::Variant& variant) const override {
    const Architecture& architecture = target_.architecture;
    return std::ranges::all_of(own_kernels(variant), [&](const KernelStep& kernel) {
      return resources_of(kernel, architecture).shared_bytes <=
             architecture.portable_shared_bytes();
    });
  }

  plan::Estimate estimate(const builder::Problem& problem,
                          const plan::Variant& variant) const override {
    return estimate_variant({target_, problem}, variant);
  }

  builder::OperandStaging make_staging(const builder::Problem& problem) const override {
    return staging_for({target_, problem}, 0);
  }

 private:
  TargetGpu target_;
  bool packs_small_batches_;
};

}  // namespace
}  // namespace taut::cuda

extern "C" taut::builder::Target* taut_open_target(const taut::builder::TargetOptions& options) {
  return new taut::cuda::CudaTarget(options);
}

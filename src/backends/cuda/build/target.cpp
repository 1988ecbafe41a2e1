#include "backends/cuda/build/offers.h"
#include "backends/cuda/run/cublas.h"
#include "backends/cuda/run/cudnn_plan.h"
#include "base/log.h"

namespace taut::cuda {
namespace {

/// 0 for a library that is missing. Taut's own kernels then do its work, more slowly.
int64_t version_or_warn(int64_t (*version)()) {
  try {
    return version();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::device_unavailable) throw;
    log(Severity::warning, "{}; the plan will not use it, and may be much slower", error.what());
    return 0;
  }
}

Machine describe_machine(const builder::TargetOptions& options) {
  constexpr int kTypicalProcessors = 108;
  const int capability = parse_capability(options.architecture);
  if (capability == 0)
    fail(ErrorCode::invalid_argument, "{} is not a GPU architecture from sm_80 on",
         quote(options.architecture));
  const auto* gpu = static_cast<const Gpu*>(options.backend);
  return {capability, gpu, gpu != nullptr ? gpu->info().processors : kTypicalProcessors,
          options.precision, Compiler(capability)};
}

class CudaTarget : public builder::Target {
 public:
  explicit CudaTarget(const builder::TargetOptions& options)
      : machine_(describe_machine(options)),
        cublas_(machine_.gpu != nullptr ? version_or_warn(cublas_version) : kAssumed),
        cudnn_(machine_.gpu != nullptr ? version_or_warn(cudnn_version) : kAssumed) {}

  std::string fingerprint() const override {
    return format("sm_{} {} {} nvrtc {} cublaslt {} cudnn {} {}", machine_.capability,
                  machine_.gpu != nullptr ? machine_.gpu->info().name : "", machine_.processors,
                  Compiler::version(), cublas_, cudnn_, builder::module_digest("cuda_build"));
  }

  passes::LayoutOptions layout_options() const override {
    return {.transposes_weights = true, .isolates_io = true};
  }
  bool has_tensor_cores() const override { return true; }
  bool fuses_attention(ir::Value attention) const override {
    return has_attention_kernel(attention);
  }

  Candidates offer(const builder::Problem& problem) const override {
    const Job job{machine_, problem};
    const ir::Value contraction = job.contraction();
    if (!contraction) return offer_loops(job);

    Candidates all = concatenated(offer_depthwise(job), offer_attention(job));
    if (cublas_ != 0) all = concatenated(all, offer_cublas(job));
    if (cudnn_ != 0) all = concatenated(all, offer_cudnn(job));
    if (!ir::is_any<ir::op::Attention>(contraction))
      all.push_back({offer_loops(job).front().make, true});
    return all;
  }

 private:
  /// The version of a library on the machine that a plan built without a GPU will run on.
  static constexpr int64_t kAssumed = -1;

  Machine machine_;
  int64_t cublas_, cudnn_;
};

}  // namespace

bool Job::is_static() const {
  return std::ranges::all_of(fusion().region->nodes(), [](const auto& node) {
    return to_constants(node->result().shape()).has_value();
  });
}

}  // namespace taut::cuda

extern "C" taut::builder::Target* taut_open_target(const taut::builder::TargetOptions& options) {
  return new taut::cuda::CudaTarget(options);
}

#pragma once

#include "backends/cuda/run/architecture.h"
#include "backends/cuda/run/driver.h"
#include "backends/cuda/run/steps.h"
#include "plan/collective_step.h"
#include "plan/plugin_step.h"
#include "runtime/backend.h"

namespace taut::cuda {

/// One GPU, through its primary context, which the CUDA runtime and PyTorch use too.
class Gpu : public runtime::Backend {
 public:
  explicit Gpu(int index);

  const DeviceInfo& info() const override { return info_; }
  bool runs(const std::string& architecture) const override;
  runtime::Memory allocate(int64_t bytes) const override;
  runtime::Memory allocate_pinned(int64_t bytes) const override;
  bool shares(const void* host) const override;
  int64_t free_bytes() const override;
  void copy(void* to, const void* from, int64_t bytes) const override;
  std::unique_ptr<runtime::Kernel> load(const plan::Step& step) const override;
  std::unique_ptr<runtime::Queue> create_queue(const ContextOptions& options) const override;
  // These two are in control.cpp.
  std::unique_ptr<runtime::Launch> prepare_copies(std::vector<runtime::Copy> copies) const override;
  std::unique_ptr<runtime::Launch> prepare_count(runtime::Count count) const override;
  // This is in transfer.cpp.
  std::unique_ptr<runtime::Launch> prepare_transfer(
      const runtime::WeightTransfer& transfer) const override;
  // These two are in group.cpp.
  std::shared_ptr<runtime::Group> create_group(const std::shared_ptr<runtime::Group>& hosts,
                                               double timeout_seconds) const override;
  std::shared_ptr<runtime::Group> adopt_group(void* handle, double timeout_seconds) const override;

  CUcontext context() const { return context_; }
  int attribute(CUdevice_attribute which) const;
  const Architecture& architecture() const { return architecture_; }

 private:
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  Architecture architecture_;
  DeviceInfo info_;
  bool is_integrated_ = false;  ///< Its memory is the host's.
};

/// What a launch may use besides its call.
struct LaunchSite {
  CUstream stream = nullptr;
  /// A call reports in the word that its tag picks, so the faults that follow from one do not hide
  /// it.
  static constexpr int kFaultWords = 1024;
  /// In host memory. One more word follows those, which the host sets to end a graph's loops.
  int* fault = nullptr;
  /// A cuDNN handle that only this queue uses, made on demand.
  std::shared_ptr<void>* cudnn = nullptr;
  /// Likewise, its streams for copying weights.
  std::shared_ptr<void>* copy_lanes = nullptr;
  runtime::Group* group = nullptr;
  bool allows_dependent_launch = true;
};

class Launch : public runtime::Launch {
 public:
  /// The GPU's context is current.
  virtual void start(const runtime::Call& call, const LaunchSite& site) const = 0;

  bool can_replace(const runtime::Launch& /*old*/) const override { return false; }

  /// For a launch that pins no address. Its `start` adds just this kernel node to a capture.
  virtual void rebind(CUgraphExec /*graph*/, CUgraphNode /*node*/, const runtime::Call& /*call*/,
                      const LaunchSite& /*site*/) const {}
};

std::unique_ptr<runtime::Queue> make_queue(const Gpu& gpu, bool marks_ranges);

// One file each.
std::unique_ptr<runtime::Kernel> load_step(const Gpu& gpu, KernelStep step);
std::unique_ptr<runtime::Kernel> load_step(const Gpu& gpu, CublasStep step);
std::unique_ptr<runtime::Kernel> load_step(const Gpu& gpu, CudnnConvolutionStep step);
std::unique_ptr<runtime::Kernel> load_step(const Gpu& gpu, CudnnAttentionStep step);
std::unique_ptr<runtime::Kernel> load_step(const Gpu& gpu, plan::PluginStep step);
std::unique_ptr<runtime::Kernel> load_step(const Gpu& gpu, plan::CollectiveStep step);

}  // namespace taut::cuda

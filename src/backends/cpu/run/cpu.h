#pragma once

#include <atomic>

#include "backends/cpu/run/steps.h"
#include "plan/collective_step.h"
#include "plan/plugin_step.h"
#include "runtime/backend.h"

namespace taut::cpu {

/// What a launch may use besides its call.
struct LaunchSite {
  int threads = 1;
  std::atomic<int>* fault = nullptr;
  runtime::Group* group = nullptr;

  /// The first fault stands, since later ones may follow from it.
  void report(int tag) const {
    int none = 0;
    fault->compare_exchange_strong(none, tag);
  }
};

class Launch : public runtime::Launch {
 public:
  virtual void run(const runtime::Call& call, const LaunchSite& site) const = 0;
};

/// That of a matmul or a convolution, whose rows are pixels.
class RowLaunch : public Launch {
 public:
  /// On the calling thread. The operands must be float32 or 8-bit integers, with dense rows on the
  /// left, and one matrix of packed weights on the right.
  virtual void run_rows(const runtime::Call& call, int64_t first, int64_t count) const = 0;
};

/// A kernel whose launches are made from its step and the sizes alone.
template <class Step, class StepLaunch>
class SimpleKernel : public runtime::Kernel {
 public:
  explicit SimpleKernel(Step step) : step_(std::move(step)) {}

  std::unique_ptr<runtime::Launch> prepare(const Bindings& sizes) const override {
    return std::make_unique<StepLaunch>(step_, sizes);
  }

 protected:
  const Step& step() const { return step_; }

 private:
  Step step_;
};

/// Calls `body(begin, end)` on pieces of [0, count) from the pool that oneDNN uses too. `cost` is
/// that of one item, in about nanoseconds; work too small to share stays on this thread.
void run_parallel(const LaunchSite& site, int64_t count, int64_t cost,
                  const std::function<void(int64_t, int64_t)>& body);

// These two are in control.cpp.
std::unique_ptr<runtime::Launch> make_copy_launch(std::vector<runtime::Copy> copies);
std::unique_ptr<runtime::Launch> make_count_launch(runtime::Count count);

/// Of any kind.
std::unique_ptr<runtime::Kernel> load_step(const plan::Step& step);

// One file each.
std::unique_ptr<runtime::Kernel> load_step(LoopStep step);
std::unique_ptr<runtime::Kernel> load_step(MatmulStep step);
std::unique_ptr<runtime::Kernel> load_step(ConvolutionStep step);
std::unique_ptr<runtime::Kernel> load_step(DepthwiseStep step);
std::unique_ptr<runtime::Kernel> load_step(WinogradStep step);
std::unique_ptr<runtime::Kernel> load_step(AttentionStep step);
std::unique_ptr<runtime::Kernel> load_step(WeightOnlyGemmStep step);
std::unique_ptr<runtime::Kernel> load_step(GroupedMatmulStep step);
std::unique_ptr<runtime::Kernel> load_step(RequantizeStep step);
std::unique_ptr<runtime::Kernel> load_step(NmsStep step);
std::unique_ptr<runtime::Kernel> load_step(plan::PluginStep step);
std::unique_ptr<runtime::Kernel> load_step(plan::CollectiveStep step);
std::unique_ptr<runtime::Kernel> load_step(BandedStep step);
// These share one.
std::unique_ptr<runtime::Kernel> load_integer_step(MatmulStep step);
std::unique_ptr<runtime::Kernel> load_integer_step(ConvolutionStep step);
// And these.
std::unique_ptr<runtime::Kernel> load_step(TopKStep step);
std::unique_ptr<runtime::Kernel> load_step(NonZeroStep step);
// And these.
std::unique_ptr<runtime::Kernel> load_step(PrefixStep step);
std::unique_ptr<runtime::Kernel> load_step(ScatterStep step);

/// What the module "cpu_onednn" exports, as taut_open_onednn.
struct Onednn {
  std::string version;
  /// Null if oneDNN has no fast code for the step on this processor.
  std::unique_ptr<runtime::Kernel> (*load)(const OnednnStep& step);
};

/// Null where the module or oneDNN itself is missing.
const Onednn* find_onednn();

}  // namespace taut::cpu

#pragma once

#include <atomic>

#include "plan/contents.h"
#include "runtime/backend.h"
#include "runtime/defaults.h"
#include "runtime/loaded_weights.h"

namespace taut::runtime {

class Widener;

/// The best of the plan's targets for the back end, or null.
const plan::TargetSection* find_target(const plan::Contents& contents, const Backend& backend);

/// What an Engine is: one target of a plan, with its kernels loaded and its weights on the device.
class Executable {
 public:
  Executable(const plan::Contents& contents, Device device, const EngineOptions& options = {});
  Executable(plan::Program program, const std::vector<Tensor>& weights, Device device);
  /// Other code for the same plan. It shares the memory of the portable weights that both lay out
  /// alike.
  Executable(const Executable& original, const std::vector<Tensor>& portable_weights,
             const plan::TargetSection& target);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  Device device() const { return device_; }
  const Backend& backend() const { return backend_; }
  /// As `Plan::ranks`.
  int ranks() const { return ranks_; }
  const plan::Program& program() const { return program_; }

  const std::vector<std::unique_ptr<Kernel>>& kernels(int routine, int variant) const {
    return kernels_[routine][variant];
  }
  /// If the error is a library's refusal or absence and the routine has a fallback after `variant`,
  /// logs that and returns its number.
  std::optional<int> fallback_for(const plan::Task& task, int variant, const Error& error) const;
  const LoadedWeights& weights() const { return weights_; }

  /// Such as "step 3: conv add relu".
  const std::string& label(int task) const { return labels_[task]; }

  /// As the caller gave it, so it may be empty.
  const Allocator& allocator() const { return allocator_; }
  const std::vector<Profile>& profiles() const { return profiles_; }
  const Defaults& defaults() const { return defaults_; }
  const plan::SqueezedAxes& squeezed_axes() const { return squeezed_axes_; }
  /// Null if an overflow can only fail the run.
  Widener* widener() const { return widener_.get(); }

 private:
  void load_kernels();

  Device device_;
  const Backend& backend_;
  Allocator allocator_;
  std::vector<Profile> profiles_;
  Defaults defaults_;
  plan::SqueezedAxes squeezed_axes_;
  int ranks_ = 0;
  plan::Program program_;
  std::vector<std::string> labels_;
  LoadedKernels kernels_;
  LoadedWeights weights_{program_, kernels_};
  std::unique_ptr<Widener> widener_;
  mutable std::atomic<bool> has_fallen_back_ = false;
};

}  // namespace taut::runtime

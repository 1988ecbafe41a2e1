#pragma once

#include <taut/config.h>
#include <taut/device.h>
#include <taut/network.h>
#include <taut/plan.h>

namespace taut {

/// Optimises networks and autotunes their kernels on one device. Threads may share it.
class Builder {
 public:
  explicit Builder(Device device = Device::best()) : device_(device) {}

  Device device() const { return device_; }

  Plan build(const Network& network, const BuilderConfig& config = {}) const;

  /// Returns a copy of `plan` that has code for this builder's device, or for `config.targets`. The
  /// code is built from the plan's portable form. The plan keeps its own precision, input types,
  /// profiles and states. It also keeps its workspace limit, unless `config` sets one. Its outputs
  /// cannot change, so `config.zero_padded_outputs` is refused.
  Plan retarget(const Plan& plan, const BuilderConfig& config = {}) const;

 private:
  Device device_;
};

/// Copies the entries that the timing cache `into` lacks from the cache `from`, and returns how
/// many it copied. Damaged entries are skipped. Builds may use either cache at the same time.
int merge_timing_cache(const std::string& from, const std::string& into);

}  // namespace taut

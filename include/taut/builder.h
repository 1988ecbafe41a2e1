#pragma once

#include <taut/config.h>
#include <taut/device.h>
#include <taut/network.h>
#include <taut/plan.h>

namespace taut {

/// Optimises networks, and tunes them on one device.
class Builder {
 public:
  explicit Builder(Device device = Device::best()) : device_(device) {}

  Device device() const { return device_; }

  Plan build(const Network& network, const BuilderConfig& config = {}) const;

  /// Returns `plan` with code for this builder's device, or for `config.targets`, made from its
  /// portable form. The plan keeps its own precision, input types, profiles and states, and its
  /// workspace limit unless `config` has one.
  Plan retarget(const Plan& plan, const BuilderConfig& config = {}) const;

 private:
  Device device_;
};

/// Copies into one timing cache the entries of another that it lacks, and returns their number.
/// Damaged ones are left out. Builds may be using either meanwhile.
int merge_timing_cache(const std::string& from, const std::string& into);

}  // namespace taut

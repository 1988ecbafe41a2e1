#pragma once

#include <cstdlib>

#include "support/support.h"

namespace taut::tests {

/// The CPU, and the first GPU if there is one.
inline std::vector<Device> devices() {
  return Device::best() == Device::cpu() ? std::vector{Device::cpu()}
                                         : std::vector{Device::cpu(), Device::best()};
}

inline std::string device_name(Device device) {
  return device.kind == DeviceKind::cpu ? "cpu" : "cuda";
}

/// Racecheck makes the Hopper kernels of cuBLASLt and cuDNN crash, and is too slow for a tuner's
/// repeated runs. Each of Taut's candidates still runs under it, by itself.
inline bool is_under_racecheck() { return std::getenv("TAUT_RACECHECK") != nullptr; }

inline BuilderConfig runnable(BuilderConfig config) {
  if (is_under_racecheck()) {
    config.vendor_libraries = false;
    config.effort = Effort::quick;
  }
  return config;
}

}  // namespace taut::tests

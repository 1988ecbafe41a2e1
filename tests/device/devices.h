#pragma once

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

}  // namespace taut::tests

#pragma once

#include "ort.h"

namespace taut::ort {

/// The provider's options.
struct Settings {
  Device device;
  BuilderConfig config;
  std::vector<std::string> excluded;
};

Settings read_settings(const OrtSessionOptions* session);

}  // namespace taut::ort

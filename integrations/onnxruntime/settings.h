#pragma once

#include "ort.h"

namespace taut::ort {

/// The session's options for EPContext models, which hold plans in the place of subgraphs.
struct ContextSettings {
  bool is_wanted = false;
  bool embeds = false;  ///< Otherwise each plan is a file beside the model.
  std::string model_path, node_prefix;
};

/// The provider's options.
struct Settings {
  Device device;
  BuilderConfig config;
  std::vector<std::string> excluded;
  ContextSettings context;
};

Settings read_settings(const OrtSessionOptions* session);

}  // namespace taut::ort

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
  /// Where ONNX Runtime keeps the tensors that Taut reads and writes: `device`, or the CPU.
  Device tensor_device;
  std::optional<Stream> callers_stream;
  BuilderConfig config;
  std::vector<std::string> excluded;
  ContextSettings context;
};

/// `default_device` stands for the option `device` if that is not set.
Settings read_settings(const OrtSessionOptions* session, const std::string& default_device);

}  // namespace taut::ort

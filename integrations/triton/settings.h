// What a model's configuration asks of Taut, apart from its inputs and outputs.
#pragma once

#include "server.h"

namespace taut::triton {

struct Settings {
  BuilderConfig builder;
  /// The parameters that were given and that only a build from ONNX can follow.
  std::vector<std::string> needing_onnx;
  bool has_precision = false;
  bool cuda_graphs = true;
  bool assumes_independent_rows = false;
};

/// Throws if a parameter is unknown or invalid. Relative paths start from `folder`.
Settings read_settings(const Json& config, const std::string& folder);

/// Throws, naming the field, if the configuration asks for something that Taut does not do.
void refuse_unsupported(const Json& config);

/// Throws, naming the setting, unless `text` is a number that is not negative.
int64_t parse_count(std::string_view name, std::string_view text);

/// The pieces of `text` between separators, including the empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separator);

}  // namespace taut::triton

// The files that Optimum and onnxruntime-genai export, and the settings in them.
#pragma once

#include <taut/generate.h>

#include <filesystem>

namespace taut::generation {

struct Settings {
  Tokens stop_tokens;
  Tokens first_tokens;                  ///< What the decoder of an encoder-decoder starts from.
  Tokens suppressed, suppressed_first;  ///< Never generated, and never as the first new token.
  std::optional<std::int64_t> max_length;
  std::optional<std::int64_t> head_size;
};

struct ExportFolder {
  std::string decoder;  ///< The one that takes caches.
  // Empty where there is none.
  std::string encoder = {};
  std::string first_decoder = {};  ///< The one that makes the caches of the cross-attention.
  /// Whether the decoder is the second half of an export, which was traced with one new token.
  bool takes_one_token = false;
  Settings settings;
};

/// `path` is the folder, or a decoder's file in it.
ExportFolder read_export_folder(const std::filesystem::path& path);

}  // namespace taut::generation

// Turns an exported decoder into one whose only changing inputs are its tokens and its caches.
#pragma once

#include "generation/export_folder.h"
#include "onnx/proto/model.h"

namespace taut::generation {

/// The names that a generator gives to dynamic sizes.
constexpr const char* kBatchSize = "batch";
constexpr const char* kEncodedSize = "encoded";
/// The input that has each sequence's number of padding tokens, as [batch, 1].
constexpr const char* kPaddingInput = "taut.padding";

struct Cache {
  std::string input;
  Shape shape;  ///< At the largest batch, and with the room that it needs.
  int batch_axis = -1, growing_axis = -1;  ///< -1 where it has none.
};

enum class Padding : std::uint8_t { none, left, right };

/// What the generation loop needs to know of a decoder.
struct DecoderPorts {
  DecoderNames names;
  std::vector<Cache> caches = {};
  bool takes_one_token = false;
  Padding padding = Padding::none;
};

/// The output that goes with a cache's input, such as "present.0.key" for "past_key_values.0.key".
bool is_output_of_cache(std::string_view output, std::string_view input);

/// Finds the caches, computes the mask and the positions inside the model, and keeps only the last
/// token's logits. It sets the build's profiles and states. `provided` are the inputs that an
/// encoder gives. `config.max_length` must be set.
DecoderPorts adapt_decoder(onnx::Model& model, const Settings& settings, bool takes_one_token,
                           const std::vector<std::string>& provided, GeneratorConfig& config);

}  // namespace taut::generation

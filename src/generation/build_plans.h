// From an export to the plans that generate with it.
#pragma once

#include <taut/plan.h>

#include "generation/decoder.h"

namespace taut::generation {

/// The names of an encoder's ports, and of the inputs through which the decoder takes them.
constexpr const char* kEncoderTokens = "input_ids";
constexpr const char* kEncoderMask = "attention_mask";
constexpr const char* kEncoderMaskInDecoder = "encoder_attention_mask";
constexpr const char* kEncoderStates = "encoder_hidden_states";

struct GeneratorPlans {
  /// These run once for each generation, in order. Their outputs have the names of the inputs that
  /// take them.
  std::vector<Plan> encoders;
  Plan decoder;
  DecoderPorts ports;
};

/// `config.max_length` must be set.
GeneratorPlans build_plans(const ExportFolder& folder, GeneratorConfig config, Device device);

}  // namespace taut::generation

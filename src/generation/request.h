// Checks a generation's arguments, and puts them in the form that the plans take.
#pragma once

#include "generation/loaded_model.h"

namespace taut::generation {

struct Request {
  /// Throws if the model does not take them.
  Request(const LoadedModel& model, const std::vector<Tokens>& prompts,
          const GenerateOptions& options);

  /// The decoder's first tokens, as [batch, length], with any padding.
  Tensor prompt;
  /// What stays the same from token to token, by the names of the plans' inputs.
  std::map<std::string, Tensor> inputs;
  std::int64_t max_new_tokens = 0;
  Tokens stop_tokens;
};

}  // namespace taut::generation

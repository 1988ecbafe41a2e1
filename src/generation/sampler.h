// The network that chooses each sequence's next token from its logits.
#pragma once

#include <taut/generate.h>
#include <taut/network.h>

namespace taut::generation {

/// What a sampler's plan depends on. Its other settings are inputs.
struct SamplerKind {
  bool is_greedy = true;
  /// How many of the likeliest tokens it sorts, or 0.
  std::int64_t sorted = 0;

  SamplerKind(const GenerateOptions& options, std::int64_t vocabulary);

  auto operator<=>(const SamplerKind&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// The float32 "settings" of a sampler that is not greedy.
Tensor sampler_settings(const GenerateOptions& options, std::int64_t vocabulary);

/// Its inputs are "logits" [batch, 1, vocabulary] and a "bias" [vocabulary] that is added to them.
/// Unless it is greedy, it also takes "settings", and "random" [batch, 1, 1] with numbers above 0
/// and up to 1. Its output is "tokens" [batch, 1].
Network make_sampler(SamplerKind kind, const TensorInfo& logits, DataType token_type);

}  // namespace taut::generation

#pragma once

#include <taut/config.h>
#include <taut/device.h>
#include <taut/tensor.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace taut {

namespace generation {
class LoadedModel;
class Session;
}  // namespace generation

using Tokens = std::vector<std::int64_t>;

/// The names of a decoder's tensors. It need not have a mask or positions.
struct DecoderNames {
  std::string tokens = "input_ids";
  std::string mask = "attention_mask";
  std::string positions = "position_ids";
  std::string logits = "logits";
};

struct GeneratorConfig {
  /// The generator sets `profiles` and `io_type` itself. `states` names the decoder's caches, which
  /// is only needed if their names do not start with "past" and "present".
  BuilderConfig build = {};
  /// The most prompts that one generation takes.
  std::int64_t max_batch = 1;
  /// The most tokens of a sequence, with its prompt. The default is 2,048, or the model's own limit
  /// if that is less.
  std::optional<std::int64_t> max_length = {};
  DecoderNames names = {};
};

struct GenerateOptions {
  /// The default is as many as `max_length` leaves room for.
  std::optional<std::int64_t> max_new_tokens = {};
  /// 0 always takes the likeliest token. Otherwise tokens are sampled, and the logits are divided
  /// by it first.
  double temperature = 0;
  /// Samples only from so many of the likeliest tokens. 0 means all.
  std::int64_t top_k = 0;
  /// Samples only from the fewest likeliest tokens whose probabilities add up to this.
  double top_p = 1;
  /// The default is a new one for each generation.
  std::optional<std::uint64_t> seed = {};
  /// A sequence ends with any of these. The default is the model's end-of-sequence tokens.
  std::optional<Tokens> stop_tokens = {};
  /// The model's other inputs, such as Whisper's "input_features". They are copied.
  std::map<std::string, Tensor> inputs = {};
};

/// A batch of sequences that are being generated. One thread may use it at a time.
class Generation {
 public:
  /// In a result of `next`, stands for a sequence that has already ended.
  static constexpr std::int64_t kEnded = -1;

  Generation(Generation&&) noexcept;
  Generation& operator=(Generation&&) noexcept;
  ~Generation();

  /// Returns the next token of each sequence, or `std::nullopt` once all have ended.
  std::optional<Tokens> next();

 private:
  friend class Generator;
  explicit Generation(std::shared_ptr<generation::Session> session);

  std::shared_ptr<generation::Session> session_;
};

/// A language model that is built and loaded for generating tokens. Threads may share it.
class Generator {
 public:
  /// `path` is a folder that Optimum or onnxruntime-genai has exported, or a decoder's ONNX file.
  explicit Generator(const std::string& path, const GeneratorConfig& config = {},
                     Device device = Device::best());

  /// The prompts may differ in length. If the model has an encoder that takes tokens, they are the
  /// encoder's. Otherwise they are the decoder's.
  Generation start(const std::vector<Tokens>& prompts, const GenerateOptions& options = {}) const;
  /// Returns all the new tokens of each sequence, with its stop token.
  std::vector<Tokens> generate(const std::vector<Tokens>& prompts,
                               const GenerateOptions& options = {}) const;

  Device device() const;
  std::int64_t max_length() const;

 private:
  std::shared_ptr<generation::LoadedModel> model_;
};

}  // namespace taut

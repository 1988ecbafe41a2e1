#include "generation/request.h"

#include <cmath>

#include "base/error.h"
#include "base/lists.h"

namespace taut::generation {
namespace {

void check_sampling(const GenerateOptions& options) {
  if (!std::isfinite(options.temperature) || options.temperature < 0)
    fail(ErrorCode::invalid_argument, "the temperature cannot be {}", options.temperature);
  if (options.top_k < 0) fail(ErrorCode::invalid_argument, "top_k cannot be {}", options.top_k);
  if (!(options.top_p > 0 && options.top_p <= 1))
    fail(ErrorCode::invalid_argument, "top_p must be above 0 and at most 1, not {}", options.top_p);
  if (options.temperature == 0 && (options.top_k > 1 || options.top_p < 1))
    fail(ErrorCode::invalid_argument, "top_k and top_p need a temperature above 0, such as 1");
}

/// A negative token would count from the end of the embedding table.
void check_prompts(const LoadedModel& model, const std::vector<Tokens>& prompts) {
  if (prompts.empty() || std::ssize(prompts) > model.config().max_batch) {
    fail(ErrorCode::invalid_argument, "there are {} prompts, but max_batch allows from 1 to {}",
         prompts.size(), model.config().max_batch);
  }
  for (const Tokens& prompt : prompts) {
    if (prompt.empty()) fail(ErrorCode::invalid_argument, "a prompt needs at least one token");
    for (const int64_t token : prompt) {
      if (token < 0 || (token >= model.vocabulary() && !model.encodes_tokens())) {
        fail(ErrorCode::invalid_argument, "token {} is outside the vocabulary of {}", token,
             model.vocabulary());
      }
    }
  }
}

struct Padded {
  Tensor tokens, mask;  ///< [batch, length]
  Tensor padding;       ///< [batch, 1]
};

/// Padding repeats a sequence's first token, which any model takes.
Padded pad_prompts(const std::vector<Tokens>& prompts, Padding side) {
  const int64_t batch = std::ssize(prompts);
  const int64_t longest = std::ssize(*std::ranges::max_element(prompts, {}, &Tokens::size));
  Tokens tokens;
  Tokens mask;
  Tokens padding;
  for (const Tokens& prompt : prompts) {
    padding.push_back(longest - std::ssize(prompt));
    if (padding.back() > 0 && side == Padding::none) {
      fail(ErrorCode::invalid_argument,
           "the prompts differ in length, but the model has no inputs for a mask and positions; "
           "generate from each length by itself");
    }
    const int64_t first = side == Padding::left ? padding.back() : 0;
    for (int64_t i = -first; i < longest - first; ++i) {
      const bool is_real = i >= 0 && i < std::ssize(prompt);
      tokens.push_back(prompt[is_real ? i : 0]);
      mask.push_back(is_real ? 1 : 0);
    }
  }
  return {Tensor({batch, longest}, tokens), Tensor({batch, longest}, mask),
          Tensor({batch, 1}, padding)};
}

/// Each must be one that the caller has to give.
void check_inputs(const LoadedModel& model, const std::map<std::string, Tensor>& given,
                  const std::map<std::string, Tensor>& own) {
  std::vector<std::string> made = transformed(model.ports().caches, std::mem_fn(&Cache::input));
  std::vector<std::string> wanted;
  for (const Engine& engine : concatenated(model.encoders(), {model.decoder()})) {
    for (const TensorInfo& input : engine.inputs()) {
      if (!contains(made, input.name) && !own.contains(input.name) &&
          input.name != model.ports().names.tokens)
        find_or_add(wanted, input.name);
    }
    for (const TensorInfo& output : engine.outputs()) made.push_back(output.name);
  }
  for (const auto& entry : given) {
    if (contains(wanted, entry.first)) continue;
    fail(ErrorCode::invalid_argument, "input {} cannot be given; the model takes {}",
         quote(entry.first),
         wanted.empty() ? "only a prompt" : join(transformed(wanted, quote), ", "));
  }
  for (const std::string& name : wanted) {
    if (given.contains(name)) continue;
    fail(ErrorCode::invalid_argument,
         "the model needs input {}; give it in `inputs` or, if it is the decoder's mask or "
         "positions, say so in `names`",
         quote(name));
  }
}

}  // namespace

Request::Request(const LoadedModel& model, const std::vector<Tokens>& prompts,
                 const GenerateOptions& options)
    : stop_tokens(options.stop_tokens.value_or(model.settings().stop_tokens)) {
  check_sampling(options);
  check_prompts(model, prompts);
  const int64_t most = *model.config().max_length;
  std::vector<Tokens> first_tokens = prompts;
  if (model.encodes_tokens()) {
    const bool has_mask = find_tensor(model.encoders()[0].inputs(), kEncoderMask).has_value();
    const Padded text = pad_prompts(prompts, has_mask ? Padding::right : Padding::none);
    if (text.tokens.shape()[1] > most) {
      fail(ErrorCode::invalid_argument, "a prompt has {} tokens, but max_length is {}",
           text.tokens.shape()[1], most);
    }
    inputs = {{kEncoderTokens, text.tokens},
              {kEncoderMask, text.mask},
              {kEncoderMaskInDecoder, text.mask}};
    if (model.settings().first_tokens.empty()) {
      fail(ErrorCode::invalid_model,
           "the decoder's first token is not known; set decoder_start_token_id in "
           "generation_config.json beside the model");
    }
    first_tokens.assign(prompts.size(), model.settings().first_tokens);
  }
  const Padded padded = pad_prompts(first_tokens, model.ports().padding);
  prompt = padded.tokens;
  inputs[kPaddingInput] = padded.padding;
  check_inputs(model, options.inputs, inputs);
  inputs.insert(options.inputs.begin(), options.inputs.end());

  const int64_t room = most - prompt.shape()[1];
  max_new_tokens = options.max_new_tokens.value_or(std::max<int64_t>(room, 1));
  if (max_new_tokens < 0)
    fail(ErrorCode::invalid_argument, "max_new_tokens cannot be {}", max_new_tokens);
  if (max_new_tokens > room) {
    fail(ErrorCode::invalid_argument,
         "a prompt of {} tokens and {} new ones do not fit in max_length, which is {}",
         prompt.shape()[1], max_new_tokens, most);
  }
}

}  // namespace taut::generation

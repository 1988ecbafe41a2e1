#include "generation/session.h"

#include <limits>
#include <random>

#include "base/error.h"
#include "base/tensor.h"

namespace taut::generation {
namespace {

/// Of a table with a row for each step, so that every row can be bound.
int64_t aligned_row(int64_t batch) { return round_up(batch, runtime::kCallerAlignment); }

TensorView row_of(TensorView table, int64_t row, Shape shape) {
  table.data = runtime::offset_by(table.data, storage_bytes(table.type, row * table.shape[1]));
  table.shape = std::move(shape);
  return table;
}

/// A row for each position.
Tensor by_position(const Tensor& prompt) {
  const Shape& shape = prompt.shape();
  Tensor table(prompt.type(), {shape[1], aligned_row(shape[0])});
  copy_strided(prompt.data(), {shape[1], 1}, table.data(), {1, table.shape()[1]}, shape,
               element_bytes(prompt.type()));
  return table;
}

/// Above 0 and up to 1. The standard fixes this engine's numbers, but not its distributions'.
Tensor random_table(int64_t steps, int64_t batch, std::optional<uint64_t> seed) {
  std::mt19937_64 engine(seed ? *seed : std::random_device()());
  Tensor table(DataType::float32, {steps, aligned_row(batch)});
  for (float& x : table.values<float>()) x = static_cast<float>((engine() >> 40) + 1) * 0x1p-24F;
  return table;
}

Tensor suppressing_bias(const Tokens& tokens, int64_t vocabulary) {
  Tensor bias(DataType::float32, {vocabulary});
  for (const int64_t token : tokens) {
    if (token >= 0 && token < vocabulary)
      bias.values<float>()[token] = -std::numeric_limits<float>::infinity();
  }
  return bias;
}

/// Floats may have any width, and so may integers.
Tensor converted(const Tensor& given, const TensorInfo& input) {
  if (is_float(given.type()) && !is_float(input.type)) {
    fail(ErrorCode::invalid_argument, "input {} is {}, but the model takes {}", quote(input.name),
         given.type(), input.type);
  }
  Tensor result = given.cast(input.type);
  if (is_float(given.type()) && has_overflowed(given, result))
    fail(ErrorCode::overflow, "input {} does not fit {}", quote(input.name), input.type);
  if (!is_float(input.type) && to_integers(result) != to_integers(given))
    fail(ErrorCode::invalid_argument, "input {} has a value that does not fit {}",
         quote(input.name), input.type);
  return result;
}

}  // namespace

Session::Session(LoadedModel& model)
    : model_(model),
      inputs_(model.device()),
      own_(model.device()),
      queue_(runtime::backend_for(model.device()).create_queue({.threads = 1})),
      decoder_(model.decoder().create_context({.threads = model.config().build.threads})),
      token_type_(find_tensor(model.decoder().inputs(), model.ports().names.tokens)->type) {
  for (Mailbox& mailbox : mailboxes_) {
    mailbox = {runtime::backend_for(model.device())
                   .allocate_pinned(storage_bytes(token_type_, model.config().max_batch)),
               queue_->create_event()};
  }
  for (const Engine& engine : model.encoders()) {
    const auto allocate = [this, outputs = engine.outputs()](const std::string& name,
                                                             const Shape& shape, int64_t) {
      return inputs_.allocate(name, find_tensor(outputs, name)->type, shape).data;
    };
    encoders_.push_back(engine.create_context(
        {.threads = model.config().build.threads, .output_allocator = allocate}));
  }
  const Settings& settings = model.settings();
  own_.upload("bias", suppressing_bias(settings.suppressed, model.vocabulary()));
  own_.upload("first bias",
              suppressing_bias(concatenated(settings.suppressed, settings.suppressed_first),
                               model.vocabulary()));
}

/// A generation that has ended may have left a step behind, whose faults concern nobody.
void Session::drop_earlier_runs() {
  steps_ = enqueued_ = received_ = cached_ = 0;
  queue_->wait();
  try {
    decoder_.synchronize();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::overflow && error.code() != ErrorCode::invalid_argument) throw;
  }
}

void Session::begin(const Request& request, const GenerateOptions& options) {
  drop_earlier_runs();
  prompt_ = request.prompt.cast(token_type_);
  batch_ = prompt_.shape()[0];
  stop_tokens_ = request.stop_tokens;
  has_ended_.assign(batch_, false);
  for (int i = 0; i < length(encoders_); ++i) {
    bind_inputs(encoders_[i], model_.encoders()[i], request);
    encoders_[i].execute();
  }
  bind_caches();
  bind_inputs(decoder_, model_.decoder(), request);
  own_.upload("prompt", model_.ports().takes_one_token ? by_position(prompt_) : prompt_);
  steps_ = request.max_new_tokens;
  bind_sampler(options);
}

/// Of the request's inputs, and of what earlier plans have made.
void Session::bind_inputs(Context& context, const Engine& engine, const Request& request) {
  for (const TensorInfo& input : engine.inputs()) {
    if (&context == &decoder_ && input.name == model_.ports().names.tokens) continue;
    if (const auto given = request.inputs.find(input.name); given != request.inputs.end())
      inputs_.upload(input.name, converted(given->second, input));
    context.bind(input.name, inputs_.at(input.name));
  }
}

void Session::bind_caches() {
  const std::vector<TensorInfo> inputs = model_.decoder().inputs();
  for (const Cache& cache : model_.ports().caches) {
    Shape shape = cache.shape;
    if (cache.batch_axis >= 0) shape[cache.batch_axis] = batch_;
    const DataType type = find_tensor(inputs, cache.input)->type;
    if (cache.growing_axis >= 0) {
      inputs_.allocate(cache.input, type, shape);
    } else {
      inputs_.upload(cache.input, Tensor(type, shape));
    }
  }
}

void Session::bind_sampler(const GenerateOptions& options) {
  const SamplerKind kind(options, model_.vocabulary());
  if (!samplers_.contains(kind)) {
    samplers_.emplace(
        kind, model_.sampler(kind).create_context({.threads = model_.config().build.threads}));
  }
  sampler_ = &samplers_.at(kind);
  is_greedy_ = kind.is_greedy;
  const TensorView& logits =
      own_.allocate("logits", model_.logits().type, {batch_, 1, model_.vocabulary()});
  decoder_.bind(model_.ports().names.logits, logits);
  sampler_->bind("logits", logits);
  sampler_->bind("tokens", own_.allocate("tokens", token_type_, {batch_, 1}));
  if (is_greedy_) return;
  sampler_->bind("settings",
                 own_.upload("settings", sampler_settings(options, model_.vocabulary())));
  own_.upload("random", random_table(steps_, batch_, options.seed));
}

void Session::enqueue_decoder(const TensorView& tokens) {
  decoder_.bind(model_.ports().names.tokens, tokens);
  for (const Cache& cache : model_.ports().caches) {
    if (cache.growing_axis >= 0) decoder_.bind_state(cache.input, inputs_.at(cache.input), cached_);
  }
  decoder_.enqueue(queue_->stream());
  cached_ += tokens.shape[1];
}

void Session::enqueue_step() {
  const TensorView& tokens = own_.at("tokens");
  if (enqueued_ > 0) {
    enqueue_decoder(tokens);
  } else if (model_.ports().takes_one_token) {
    while (cached_ < prompt_.shape()[1])
      enqueue_decoder(row_of(own_.at("prompt"), cached_, tokens.shape));
  } else {
    enqueue_decoder(own_.at("prompt"));
  }
  sampler_->bind("bias", own_.at(enqueued_ == 0 ? "first bias" : "bias"));
  if (!is_greedy_) sampler_->bind("random", row_of(own_.at("random"), enqueued_, {batch_, 1, 1}));
  sampler_->enqueue(queue_->stream());
  const Mailbox& mailbox = mailboxes_[enqueued_++ % mailboxes_.size()];
  queue_->copy(mailbox.tokens.get(), tokens.data, storage_bytes(token_type_, batch_),
               queue_->stream(), false);
  mailbox.arrived->record();
}

Tokens Session::receive_step() {
  const Mailbox& mailbox = mailboxes_[received_++ % mailboxes_.size()];
  mailbox.arrived->wait();
  decoder_.check();
  return to_integers(Tensor::wrap(token_type_, {batch_}, mailbox.tokens.get(), mailbox.tokens));
}

std::optional<Tokens> Session::next() {
  if (received_ >= steps_ || !contains(has_ended_, false)) return std::nullopt;
  const int64_t in_flight = model_.device().kind == DeviceKind::cuda ? length(mailboxes_) : 1;
  const int64_t steps = std::exchange(steps_, 0);  // a failure ends the generation
  while (enqueued_ < std::min(received_ + in_flight, steps)) enqueue_step();
  Tokens tokens = receive_step();
  steps_ = steps;
  for (int i = 0; i < length(tokens); ++i) {
    if (has_ended_[i]) tokens[i] = Generation::kEnded;
    if (contains(stop_tokens_, tokens[i])) has_ended_[i] = true;
  }
  return tokens;
}

}  // namespace taut::generation

// The generation loop. Tokens stay on the device from one step to the next, and on a GPU the next
// step is enqueued before the last one's tokens are read.
#pragma once

#include <array>

#include "generation/device_tensors.h"
#include "generation/request.h"
#include "runtime/backend.h"

namespace taut::generation {

/// The contexts and the memory of one generation at a time.
class Session {
 public:
  explicit Session(LoadedModel& model);

  void begin(const Request& request, const GenerateOptions& options);
  /// As `Generation::next`.
  std::optional<Tokens> next();

 private:
  /// Where a step's tokens arrive on the host.
  struct Mailbox {
    runtime::Memory tokens;
    std::unique_ptr<runtime::Event> arrived;
  };

  void drop_earlier_runs();
  void bind_inputs(Context& context, const Engine& engine, const Request& request);
  void bind_caches();
  void bind_sampler(const GenerateOptions& options);
  void enqueue_decoder(const TensorView& tokens);
  void enqueue_step();
  Tokens receive_step();

  LoadedModel& model_;
  // The memory comes before the contexts, whose ends wait for their runs.
  DeviceTensors inputs_;  ///< By the names of the plans' inputs.
  DeviceTensors own_;
  std::unique_ptr<runtime::Queue> queue_;
  std::array<Mailbox, 2> mailboxes_;
  std::vector<Context> encoders_;
  Context decoder_;
  std::map<SamplerKind, Context> samplers_;
  DataType token_type_;

  // Of the generation in progress.
  Context* sampler_ = nullptr;
  bool is_greedy_ = true;
  Tensor prompt_;
  Tokens stop_tokens_;
  std::vector<bool> has_ended_;
  int64_t batch_ = 0, cached_ = 0;
  int64_t enqueued_ = 0, received_ = 0, steps_ = 0;
};

}  // namespace taut::generation

// What a Generator is: its engines, and the sessions that no generation is using.
#pragma once

#include <taut/engine.h>

#include <mutex>

#include "generation/build_plans.h"
#include "generation/sampler.h"

namespace taut::generation {

class Session;

class LoadedModel : public std::enable_shared_from_this<LoadedModel> {
 public:
  LoadedModel(const ExportFolder& folder, GeneratorConfig config, Device device);
  ~LoadedModel();

  const GeneratorConfig& config() const { return config_; }
  const Settings& settings() const { return settings_; }
  const DecoderPorts& ports() const { return ports_; }
  const std::vector<Engine>& encoders() const { return encoders_; }
  const Engine& decoder() const { return *decoder_; }
  Device device() const { return decoder_->device(); }
  const TensorInfo& logits() const { return logits_; }
  std::int64_t vocabulary() const { return logits_.shape[2]; }
  /// Whether prompts go to the encoder.
  bool encodes_tokens() const;

  /// Builds it when it is first needed.
  const Engine& sampler(SamplerKind kind);
  /// It comes back when its last copy goes, and keeps the model alive until then.
  std::shared_ptr<Session> borrow_session();

 private:
  GeneratorConfig config_;
  Settings settings_;
  DecoderPorts ports_;
  std::vector<Engine> encoders_;
  std::optional<Engine> decoder_;
  TensorInfo logits_;

  std::mutex samplers_mutex_, sessions_mutex_;
  std::map<SamplerKind, Engine> samplers_;
  std::vector<std::unique_ptr<Session>> idle_sessions_;
};

std::optional<TensorInfo> find_tensor(const std::vector<TensorInfo>& tensors,
                                      const std::string& name);

}  // namespace taut::generation

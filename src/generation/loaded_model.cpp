#include "generation/loaded_model.h"

#include <taut/builder.h>

#include "base/error.h"
#include "base/lists.h"
#include "generation/session.h"

namespace taut::generation {
namespace {

GeneratorConfig with_length(GeneratorConfig config, const Settings& settings) {
  constexpr int64_t kDefaultLength = 2048;
  constexpr int64_t kLargest = int64_t{1} << 24;
  const int64_t most = std::min(settings.max_length.value_or(kLargest), kLargest);
  config.max_length = config.max_length.value_or(std::min(kDefaultLength, most));
  if (*config.max_length < 2 || *config.max_length > most) {
    fail(ErrorCode::invalid_argument, "max_length is {}, but this model takes from 2 to {} tokens",
         *config.max_length, most);
  }
  if (config.max_batch < 1 || config.max_batch > kLargest)
    fail(ErrorCode::invalid_argument, "max_batch cannot be {}", config.max_batch);
  const BuilderConfig& build = config.build;
  if (!build.profiles.empty() || build.io_type || !build.targets.empty() ||
      build.calibration.next_batch) {
    fail(ErrorCode::invalid_argument,
         "a generator takes no profiles, input type, targets or calibration data; set max_batch "
         "and max_length, and quantize only its weights");
  }
  return config;
}

/// The loop counts tokens, so a cache that drops its oldest ones would be misread.
void expect_appended_caches(const Plan& decoder, const DecoderPorts& ports) {
  const std::vector<std::string> sums{"past+1", "past+new", "new+past"};
  for (const State& state : decoder.states()) {
    const int axis = std::ranges::find(ports.caches, state.input, &Cache::input)->growing_axis;
    if (axis < 0) continue;
    const std::string size = find_tensor(decoder.outputs(), state.output)->sizes[axis];
    if (contains(sums, size)) continue;
    fail(ErrorCode::unsupported,
         "cache {} must grow by the new tokens, but its length becomes {}; run it with states",
         quote(state.input), size);
  }
}

}  // namespace

std::optional<TensorInfo> find_tensor(const std::vector<TensorInfo>& tensors,
                                      const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &TensorInfo::name);
  return found == tensors.end() ? std::nullopt : std::optional(*found);
}

LoadedModel::LoadedModel(const ExportFolder& folder, GeneratorConfig config, Device device)
    : config_(with_length(std::move(config), folder.settings)), settings_(folder.settings) {
  const GeneratorPlans plans = build_plans(folder, config_, device);
  config_.build.progress = {};  // samplers are built later, when nobody is watching
  ports_ = plans.ports;
  expect_appended_caches(plans.decoder, ports_);
  for (const Plan& plan : plans.encoders) encoders_.emplace_back(plan, device);
  decoder_.emplace(plans.decoder, device);
  logits_ = *find_tensor(decoder_->outputs(), ports_.names.logits);
  if (logits_.shape.size() != 3 || logits_.shape[1] != 1 || logits_.shape[2] < 1) {
    fail(ErrorCode::unsupported, "output {} must be batch x tokens x a fixed vocabulary",
         quote(logits_.name));
  }
  sampler(SamplerKind({}, vocabulary()));
}

LoadedModel::~LoadedModel() = default;

bool LoadedModel::encodes_tokens() const {
  return !encoders_.empty() && find_tensor(encoders_[0].inputs(), kEncoderTokens);
}

const Engine& LoadedModel::sampler(SamplerKind kind) {
  const std::lock_guard lock(samplers_mutex_);
  if (const auto known = samplers_.find(kind); known != samplers_.end()) return known->second;
  const Shape least{1, 1, vocabulary()};
  const Shape most{config_.max_batch, 1, vocabulary()};
  const BuilderConfig config{.profiles = {{{"logits", {least, most, most}}}},
                             .timing_cache = config_.build.timing_cache,
                             .threads = config_.build.threads,
                             .effort = config_.build.effort};
  const DataType token_type = find_tensor(decoder_->inputs(), ports_.names.tokens)->type;
  const Plan plan = Builder(device()).build(make_sampler(kind, logits_, token_type), config);
  return samplers_.try_emplace(kind, plan, device()).first->second;
}

std::shared_ptr<Session> LoadedModel::borrow_session() {
  const std::lock_guard lock(sessions_mutex_);
  if (idle_sessions_.empty()) idle_sessions_.push_back(std::make_unique<Session>(*this));
  Session* session = idle_sessions_.back().release();
  idle_sessions_.pop_back();
  return {session, [model = shared_from_this()](Session* returned) {
            const std::lock_guard held(model->sessions_mutex_);
            model->idle_sessions_.emplace_back(returned);
          }};
}

}  // namespace taut::generation

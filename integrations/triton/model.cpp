#include "model.h"

#include "api/plan_rows.h"

namespace taut::triton {
namespace {

std::string version_folder(ModelHandle* model) {
  ArtifactKind kind{};
  const char* folder = nullptr;
  std::uint64_t version = 0;
  check(TRITONBACKEND_ModelRepository(model, &kind, &folder));
  check(TRITONBACKEND_ModelVersion(model, &version));
  return format("{}/{}", folder, version);
}

int64_t default_max_batch(ModelHandle* model) {
  BackendHandle* backend = nullptr;
  check(TRITONBACKEND_ModelBackend(model, &backend));
  const auto settings = backend_settings(backend);
  const auto found = settings.find("default-max-batch-size");
  return found == settings.end() ? 0 : parse_count(found->first, found->second);
}

/// The device of the first instance, where an ONNX model is tuned.
Device first_device(const Json& config) {
  const Json& kind = field(config, "/instance_group/0/kind");
  const Json& gpu = field(config, "/instance_group/0/gpus/0");
  if (kind == "KIND_GPU") return Device::cuda(gpu.is_number() ? gpu.get<int>() : 0);
  return kind == "KIND_CPU" ? Device::cpu() : Device::best();
}

int threads_per_instance(const Json& config) {
  int instances = 0;
  for (const Json& group : field(config, "/instance_group")) {
    if (group.value("kind", "") == "KIND_CPU") instances += group.value("count", 1);
  }
  return instances > 1 ? std::max(query_device(Device::cpu()).processors / instances, 1) : 0;
}

}  // namespace

Model::Model(ModelHandle* handle) {
  Json config = read_config(handle);
  bool completes = false;
  check(TRITONBACKEND_ModelAutoCompleteConfig(handle, &completes));
  refuse_unsupported(config);
  const std::string folder = version_folder(handle);
  name_ = config.value("name", "");
  max_batch_ = config.value("max_batch_size", 0);
  settings_ = read_settings(config, folder);
  if (settings_.builder.threads == 0) settings_.builder.threads = threads_per_instance(config);

  Source source(folder, config, settings_);
  if (const auto limit = source.row_limit(); limit && *limit < max_batch_) {
    fail(ErrorCode::invalid_argument, "max_batch_size is {}, but the shapes allow at most {} rows",
         max_batch_, *limit);
  }
  const Device device = first_device(config);
  if (completes && max_batch_ == 0)
    infer_batching(source, config, device, default_max_batch(handle));
  if (!plan_) plan_ = source.plan(max_batch_, device);
  profile_count_ = std::max(length(plan_->profiles()), 1);

  if (completes) {
    config["max_batch_size"] = max_batch_;
    complete_ports(config, *plan_);
  }
  inputs_ = read_inputs(config, *plan_);
  outputs_ = read_outputs(config, *plan_);
  decide_on_joining();
  if (!completes) return;
  if (joins_requests_ && !config.contains("dynamic_batching"))
    config["dynamic_batching"] = Json::object();
  write_config(handle, config);
}

void Model::infer_batching(Source& source, const Json& config, Device device,
                           int64_t default_batch) {
  const int64_t rows = source.row_limit().value_or(default_batch);
  const std::vector<TensorInfo> inputs = source.inputs();
  std::optional<bool> is_implied = omits_batch_axis(field(config, "/input"), inputs);
  if (!is_implied && !field(config, "/output").empty())
    is_implied = omits_batch_axis(field(config, "/output"), source.outputs());
  if (is_implied) {
    max_batch_ = *is_implied ? rows : 0;
    return;
  }
  if (rows < 2 || inputs.empty() || !std::ranges::all_of(inputs, has_rows)) return;
  // The proof needs a plan. One whose axis 0 turns out not to be a batch must not keep this range.
  try {
    const Plan plan = source.plan(rows, device);
    if (!settings_.assumes_independent_rows) check_row_independence(plan, rows);
    plan_ = plan;
    max_batch_ = rows;
    joins_requests_ = true;
  } catch (const Error& error) {
    log(Severity::info, "model {} is not batched: {}", quote(name_), error.what());
  }
}

void Model::decide_on_joining() {
  for (const TensorInfo& input : plan_->inputs()) {
    if (has_rows(input)) inputs_with_rows_.push_back(input.name);
  }
  if (joins_requests_ || max_batch_ < 2) return;
  try {
    if (!settings_.assumes_independent_rows) check_row_independence(*plan_, max_batch_);
    joins_requests_ = true;
  } catch (const Error& error) {
    log(Severity::warning,
        "model {} has max_batch_size {}, but each request will run alone, since its answer could "
        "depend on the others: {}",
        quote(name_), max_batch_, error.what());
  }
}

Engine Model::load_engine(Device device) {
  try {
    return Engine(*plan_, device);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::incompatible_plan || plan_->is_stripped()) throw;
  }
  log(Severity::info, "model {} has no code for {}, so it is being built", quote(name_), device);
  BuilderConfig builder = settings_.builder;
  builder.profiles.clear();
  plan_ = Builder(device).retarget(*plan_, builder);  // another GPU of this kind can use it too
  return Engine(*plan_, device);
}

Context Model::create_context(Device device, const OutputAllocator& allocator) {
  const std::scoped_lock lock(mutex_);
  const std::string key = to_string(device);
  if (!engines_.contains(key)) engines_.emplace(key, load_engine(device));
  return engines_.at(key).create_context({.threads = settings_.builder.threads,
                                          .cuda_graphs = settings_.cuda_graphs,
                                          .output_allocator = allocator});
}

}  // namespace taut::triton

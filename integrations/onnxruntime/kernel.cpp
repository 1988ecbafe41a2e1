#include "kernel.h"

#include <algorithm>
#include <cstring>

namespace taut::ort {
namespace {

/// By each of our tensors: its place among those of the fused node, which lacks unused outputs.
/// `names` are those that the model has for ours.
std::map<std::string, std::size_t> places_of(const std::vector<TensorInfo>& ours,
                                             const std::vector<std::string>& names,
                                             const std::vector<Ort::ConstValueInfo>& fused) {
  if (names.size() != ours.size())
    throw Error(ErrorCode::invalid_model, "an EPContext node does not fit its plan");
  std::map<std::string, std::size_t> all, places;
  for (std::size_t place = 0; place < fused.size(); ++place) all[fused[place].GetName()] = place;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    if (all.contains(names[i])) places[ours[i].name] = all.at(names[i]);
  }
  return places;
}

bool is_dynamic(const TensorInfo& info) { return std::ranges::count(info.shape, -1) > 0; }

}  // namespace

Kernel::Kernel(Settings settings) : OrtNodeComputeInfo{}, settings_(std::move(settings)) {
  ort_version_supported = kOldestApi;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* call) {
    return guarded([&] { static_cast<Kernel*>(self)->compute(Ort::KernelContext(call)); });
  };
}

Kernel::Kernel(Network network, Ort::ConstNode fused, Settings settings)
    : Kernel(std::move(settings)) {
  inputs_ = places_of(network.inputs(), names_of(network.inputs()), fused.GetInputs());
  outputs_ = places_of(network.outputs(), names_of(network.outputs()), fused.GetOutputs());
  network_ = std::move(network);
  if (std::ranges::none_of(network_.inputs(), is_dynamic)) build({});
}

Kernel::Kernel(const Plan& plan, const PortNames& names, Ort::ConstNode fused, Settings settings)
    : Kernel(std::move(settings)) {
  inputs_ = places_of(plan.inputs(), names.inputs, fused.GetInputs());
  outputs_ = places_of(plan.outputs(), names.outputs, fused.GetOutputs());
  engine_.emplace(plan, settings_.device);
}

void Kernel::build(const Inputs& typical) {
  Profile profile;
  for (const TensorInfo& info : network_.inputs()) {
    if (!is_dynamic(info)) continue;
    ShapeRange range{info.shape, typical.at(info.name).shape, info.shape};
    if (std::ranges::count(range.opt, 0) > 0) continue;  // nothing can be timed on it
    std::ranges::replace(range.min, -1, 0);
    std::ranges::replace(range.max, -1, ShapeRange::kUnbounded);
    profile[info.name] = range;
  }
  BuilderConfig config = settings_.config;
  if (!profile.empty()) config.profiles = {profile};
  engine_.emplace(Builder(settings_.device).build(network_, config), settings_.device);
  network_ = {};
}

Context Kernel::take_context(const Inputs& inputs) {
  const std::scoped_lock lock(mutex_);
  if (!engine_) build(inputs);
  if (idle_.empty()) return engine_.value().create_context({.threads = settings_.config.threads});
  Context context = std::move(idle_.back());
  idle_.pop_back();
  return context;
}

void Kernel::compute(Ort::KernelContext call) {
  Inputs inputs;
  for (const auto& [name, place] : inputs_) inputs[name] = view_of(call.GetInput(place)).value();
  Context context = take_context(inputs);
  const std::map<std::string, Tensor> outputs = context.run(inputs);
  {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(context));
  }
  for (const auto& [name, place] : outputs_) {
    const Tensor& made = outputs.at(name);
    Ort::UnownedValue output = call.GetOutput(place, made.shape());
    if (output != nullptr && made.bytes() > 0)
      std::memcpy(output.GetTensorMutableRawData(), made.data(), made.bytes());
  }
}

}  // namespace taut::ort

#include "kernel.h"

#include <algorithm>

namespace taut::ort {
namespace {

/// By each of our tensors: its place among those of the fused node, which lacks unused outputs.
/// `names` are those that the model has for ours.
Places places_of(const std::vector<TensorInfo>& ours, const std::vector<std::string>& names,
                 const std::vector<Ort::ConstValueInfo>& fused) {
  if (names.size() != ours.size())
    throw Error(ErrorCode::invalid_model, "an EPContext node does not fit its plan");
  Places all, places;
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

void Kernel::build(const std::map<std::string, Shape>& typical) {
  Profile profile;
  for (const TensorInfo& info : network_.inputs()) {
    if (!is_dynamic(info)) continue;
    ShapeRange range{info.shape, typical.at(info.name), info.shape};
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

std::unique_ptr<Runner> Kernel::take_runner(Ort::KernelContext call) {
  const std::scoped_lock lock(mutex_);
  if (!engine_) {
    std::map<std::string, Shape> shapes;
    for (const auto& [name, place] : inputs_)
      shapes[name] = call.GetInput(place).GetTensorTypeAndShapeInfo().GetShape();
    build(shapes);
  }
  if (idle_.empty())
    return std::make_unique<Runner>(engine_.value(), settings_.config.threads, inputs_, outputs_);
  std::unique_ptr<Runner> runner = std::move(idle_.back());
  idle_.pop_back();
  return runner;
}

void Kernel::compute(Ort::KernelContext call) {
  std::unique_ptr<Runner> runner = take_runner(call);
  runner->run(call);
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(runner));
}

}  // namespace taut::ort

// From an imported graph to a plan.
#pragma once

#include "builder/progress.h"
#include "builder/target.h"
#include "plan/contents.h"

namespace taut::builder {

/// The passes that hold for every device. `calibrate` sees the graph just before `narrow` does.
/// `prepares_deferred_norms` gives a form that is right anywhere, but gains only where norms are
/// deferred. Elsewhere, a norm that is also a residual then stores a second result.
void optimize(ir::Graph& graph, const BuilderConfig& config, ProgressReporter& progress,
              const std::function<void(ir::Graph&)>& calibrate = {},
              bool prepares_deferred_norms = true);
/// The last of those, which give weights and contractions their types.
void narrow(ir::Graph& graph, const BuilderConfig& config);

/// The passes for one target, which leave only fusions. They use `graph` up. `forced` is as
/// `passes::choose_storage_types` takes it, and `narrowed` as `passes::check_narrowed_outputs`
/// does.
std::unique_ptr<ir::Graph> specialize(ir::Graph& graph, const Target& target, Precision precision,
                                      const std::vector<plan::State>& states = {},
                                      const std::vector<PrecisionOverride>& forced = {},
                                      const std::map<int, std::string>& narrowed = {});

/// A plan with the graph as its portable form, and no targets yet. `sources` are the weights that
/// the graph was imported with, if it is refittable.
plan::Contents make_portable(const ir::Graph& graph, const BuilderConfig& config,
                             const std::map<std::string, Tensor>& sources = {});

/// Throws unless the device is there, or all of `config.targets` can be built for.
void check_targets(Device device, const BuilderConfig& config);

/// Whether the device does, or any of `config.targets`.
bool defers_norms(Device device, const BuilderConfig& config);

/// Adds code for the device, or for `config.targets`, in place of any that the plan had for them.
void add_targets(plan::Contents& contents, Device device, BuilderConfig config,
                 ProgressReporter& progress);

/// Replaces the plan's code by the steps that `add_targets` would choose for `config.targets`, with
/// their estimates. It compiles no kernel, so the plan can only be inspected.
void preview_targets(plan::Contents& contents, BuilderConfig config, ProgressReporter& progress);

/// Code for the device that keeps more in float32 than `old` does. Fusions that stay as they were
/// keep their tuned kernels, and the others get theirs by rule.
plan::TargetSection make_widened_target(const plan::Contents& contents, Device device,
                                        const plan::Program& old, const plan::Widening& widening);

}  // namespace taut::builder

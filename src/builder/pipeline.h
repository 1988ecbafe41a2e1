// From an imported graph to a plan.
#pragma once

#include "builder/progress.h"
#include "builder/target.h"
#include "plan/contents.h"

namespace taut::builder {

/// The passes that hold for every device. `calibrate` sees the graph just before `narrow` does.
void optimize(ir::Graph& graph, const BuilderConfig& config, ProgressReporter& progress,
              const std::function<void(ir::Graph&)>& calibrate = {});
/// The last of those, which give weights and contractions their types.
void narrow(ir::Graph& graph, const BuilderConfig& config);

/// The passes for one target, which leave only fusions. They use `graph` up.
std::unique_ptr<ir::Graph> specialize(ir::Graph& graph, const Target& target, Precision precision);

/// A plan with the graph as its portable form, and no targets yet.
plan::Contents make_portable(const ir::Graph& graph, const BuilderConfig& config);

/// Adds code for the device, or for `config.target`, in place of any that the plan had for it.
/// Unless it `tunes`, kernels are picked by rule.
void add_target(plan::Contents& contents, Device device, const BuilderConfig& config,
                ProgressReporter& progress, bool tunes = true);

}  // namespace taut::builder

#include "calibration/draft.h"

#include "builder/pipeline.h"
#include "ir/text.h"
#include "plan/access.h"

namespace taut::calibration {

Drafts::Drafts(const ir::Graph& graph, Device device, BuilderConfig config)
    : device_(config.targets.empty() ? device : Device::cpu()),
      config_(std::move(config)),
      original_(builder::make_portable(graph, config_)) {
  config_.targets.clear();
  config_.states.clear();
  config_.effort = Effort::quick;
}

Context Drafts::make(Precision precision, const std::function<void(ir::Graph&)>& change) const {
  BuilderConfig config = config_;
  config.precision = precision;
  const auto graph = ir::parse(original_.graph, original_.weights);
  if (change) change(*graph);
  builder::narrow(*graph, config);
  plan::Contents contents = builder::make_portable(*graph, config);
  builder::ProgressReporter silent({});
  builder::add_targets(contents, device_, config, silent);
  return Engine(PlanAccess::make(std::move(contents)), device_,
                {.weight_budget = {WeightBudget::Kind::automatic}})
      .create_context({.threads = config.threads, .cuda_graphs = false});
}

Batch run(Context& context, const Batch& inputs) {
  return with_place([] { return "the calibration data"; },
                    [&] {
                      return context.run({inputs.begin(), inputs.end()});
                    });
}

}  // namespace taut::calibration

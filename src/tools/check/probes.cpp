#include "tools/check/probes.h"

#include <cmath>
#include <random>
#include <utility>

#include "builder/pipeline.h"
#include "calibration/calibrate.h"
#include "ir/text.h"

namespace taut::tools {
namespace {

Tensor uniform_tensor(const Shape& shape, unsigned seed, float limit) {
  std::mt19937 engine(seed);
  std::uniform_real_distribution<float> uniform(-limit, limit);
  std::vector<float> values(element_count(shape));
  std::ranges::generate(values, [&] { return uniform(engine); });
  return {shape, values};
}

/// Scaled so that a matmul or a convolution keeps the size of its input.
Tensor probe_weight(const Shape& shape) {
  const int64_t summed = shape.size() == 2 ? shape[0] : element_count(shape) / shape[0];
  return uniform_tensor(shape, element_count(shape), 1 / std::sqrt(static_cast<float>(summed)));
}

}  // namespace

Tensor probe_input(ir::Value input) {
  const auto& inputs = input.graph().inputs();
  const unsigned seed = std::ranges::find(inputs, input) - inputs.begin();
  return uniform_tensor(evaluate(input.shape(), {}), seed, 1).cast(input.element());
}

std::unique_ptr<ir::Graph> optimize_probe(const Probe& probe, Precision precision) {
  auto graph = ir::parse(probe.graph, transformed(probe.weights, probe_weight));
  BuilderConfig config{.precision = precision, .weight_type = probe.weight_type};
  std::optional<Calibration::Batch> batch = Calibration::Batch();
  for (const ir::Value input : graph->inputs())
    (*batch)[input.as<ir::op::Input>()->name] = probe_input(input);
  if (builder::is_8_bit(precision))
    config.calibration.next_batch = [&] { return std::exchange(batch, std::nullopt); };
  builder::ProgressReporter progress({});
  builder::optimize(*graph, config, progress, [&](ir::Graph& ready) {
    if (builder::is_8_bit(precision))
      calibration::calibrate(ready, Device::cpu(), config, progress);
  });
  return graph;
}

}  // namespace taut::tools

#include "tools/timing/roofline.h"

#include <utility>

#include "base/tensor.h"
#include "builder/target.h"
#include "tools/tensor_files.h"

namespace taut::tools {
namespace {

/// The best `amount` a millisecond of any step, when `layer` is applied to a square matrix.
double measure_rate(Device device, BuilderConfig config, int64_t side, double TimedStep::*amount,
                    const std::function<Network::Value(Network&, const Network::Value&)>& layer) {
  Network network;
  network.mark_output(layer(network, network.add_input("x", DataType::float32, {side, side})), "y");
  const Tensor row = random_tensor(DataType::float32, {side}, 0);
  const NamedTensors inputs{{"x", gather_strided(row.data(), row.type(), {side, side}, {0, 1})}};
  std::optional<NamedTensors> batch = inputs;
  if (builder::is_8_bit(config.precision))
    config.calibration.next_batch = [&] { return std::exchange(batch, std::nullopt); };
  const Workload workload{device, Builder(device).build(network, config), inputs};
  BoundRun run(load_executable(workload), workload, {.threads = config.threads});
  return std::ranges::max(
      transformed(time_steps(run, config.precision),
                  [&](const TimedStep& step) { return step.*amount / step.milliseconds; }));
}

}  // namespace

Roofline measure_roofline(const Workload& workload, const BuildOptions& options) {
  const BuilderConfig asked = make_config(options);
  BuilderConfig config{.precision = workload.plan.precision(),
                       .timing_cache = asked.timing_cache,
                       .vendor_libraries = asked.vendor_libraries,
                       .hopper_kernels = asked.hopper_kernels,
                       .threads = asked.threads};
  const int64_t side = workload.device.kind == DeviceKind::cuda ? 4096 : 768;
  const double multiplications = measure_rate(
      workload.device, config, side, &TimedStep::multiplications,
      [&](Network& network, const Network::Value& x) {
        return network.add_matrix_multiply(
            x, network.add_constant(random_tensor(DataType::float32, {side, side}, 1)));
      });
  config.precision = Precision::fp32;
  return {multiplications, measure_rate(workload.device, config, 8192, &TimedStep::bytes,
                                        [](Network&, const Network::Value& x) { return x; })};
}

}  // namespace taut::tools

// An engine with a weight budget gives the same bits as one without, within that budget.
#include "base/tensor.h"
#include "device/devices.h"
#include "device/memory.h"

namespace taut::tests {
namespace {

using Kind = WeightBudget::Kind;

class WeightStreaming : public testing::TestWithParam<Device> {
 protected:
  /// A table, and then layers of several sizes. The first layer's weights also serve the last.
  static Plan plan(Precision precision) {
    constexpr int64_t kWidth = 256;
    Network network;
    unsigned seed = 0;
    const auto weights = [&](const Shape& shape, float scale) {
      std::vector<double> values = to_reals(floats(shape, ++seed));
      for (double& value : values) value *= scale;
      return network.add_constant(Tensor(shape, values).cast(DataType::float32));
    };
    const auto call = [&](const char* name, const auto& x, const auto& y) {
      return network.add_operator(name, {x, y})[0];
    };
    auto x = call("Gather", weights({1000, kWidth}, 1),
                  network.add_input("ids", DataType::int64, {"rows"}));
    x = call("Mul", x, network.add_input("gain", DataType::float32, {1}));
    const auto shared = weights({kWidth, kWidth}, 0.1F);
    x = call("MatMul", x, shared);
    for (const int64_t inner : {512, 64, 384, 512, 128, 512, 8, 512, 256, 512, 512, 320}) {
      const auto up =
          call("Add", call("MatMul", x, weights({kWidth, inner}, 0.1F)), weights({inner}, 1));
      x = call("Add", x,
               call("MatMul", network.add_activation(up, Activation::relu),
                    weights({inner, kWidth}, 0.05F)));
    }
    network.mark_output(call("MatMul", x, shared), "y");
    return Builder(GetParam())
        .build(network, {.precision = precision,
                         .profiles = {{{"ids", {{0}, {40}, {300}}}}},
                         .effort = Effort::quick});
  }

  static Tensor run(Context& context, int64_t rows, unsigned seed, float gain = 1) {
    const Tensor ids = random_tensor(DataType::int64, {rows}, seed);
    return context.run({{"ids", ids}, {"gain", Tensor({1}, std::vector{gain})}}).at("y");
  }
};

TEST_P(WeightStreaming, GivesTheSameBitsWithinTheBudget) {
  const Plan built = plan(Precision::fp16);
  const Engine whole(built, GetParam());
  Context resident = whole.create_context();
  const int64_t total = whole.weight_memory().total;
  const int64_t activations = whole.needed_memory_bytes({{"ids", {300}}});
  for (const double percent : {0, 10, 25, 60, 99}) {
    SCOPED_TRACE(percent);
    const Counter counter;
    const Engine engine(built, GetParam(),
                        {counter.allocator(GetParam()), {Kind::percent, percent}});
    const WeightMemory memory = engine.weight_memory();
    if (GetParam().kind == DeviceKind::cuda) {
      EXPECT_EQ(*counter.held, memory.resident);
      EXPECT_LT(memory.resident, total);
      EXPECT_LE(memory.resident + memory.staging,
                std::max<double>(total * percent / 100, 300 << 10));
      EXPECT_LE(engine.needed_memory_bytes({{"ids", {300}}}), memory.staging + activations * 5 / 4);
    } else {
      EXPECT_EQ(memory.resident, total);
    }
    Context streamed = engine.create_context();
    // For each size, the runs launch their calls, capture a graph, and replay it. The memory grows
    // for 300 rows, often at the same address, and the graph for 40 must not outlive the old one.
    for (unsigned seed = 0; const int64_t rows : {40, 40, 40, 40, 0, 300, 300, 300, 1, 40}) {
      ++seed;
      EXPECT_TRUE(identical(run(streamed, rows, seed), run(resident, rows, seed))) << seed;
    }
  }
}

TEST_P(WeightStreaming, SurvivesProfilingAndAnOverflow) {
  const Plan built = plan(Precision::fp16);
  Context resident = Engine(built, GetParam()).create_context();
  Context streamed =
      Engine(built, GetParam(), {.weight_budget = {Kind::percent, 25}}).create_context();
  int steps = 0;
  streamed.set_profiler([&](const StepTime& /*step*/) { ++steps; });
  EXPECT_TRUE(identical(run(streamed, 40, 1), run(resident, 40, 1)));
  EXPECT_GE(steps, 26);
  streamed.set_profiler({});

  const LogCapture warnings(Severity::warning);
  EXPECT_TRUE(identical(run(streamed, 40, 2, 3e4F), run(resident, 40, 2, 3e4F)));
  EXPECT_THAT(warnings.text(), testing::HasSubstr("outgrew fp16"));
}

INSTANTIATE_TEST_SUITE_P(On, WeightStreaming, testing::ValuesIn(devices()),
                         [](const auto& test) { return device_name(test.param); });

}  // namespace
}  // namespace taut::tests

// Values that outgrow float16: every kernel notices, and a run that waits recovers.
#include <limits>

#include "base/tensor.h"
#include "builder/tuning/shape_samples.h"
#include "builder/tuning/trial.h"
#include "builder/tuning/tuner.h"
#include "device/devices.h"
#include "device/harness.h"
#include "device/memory.h"
#include "reference/evaluate.h"

namespace taut::tests {
namespace {

using testing::HasSubstr;

/// Each makes %y, which is narrowed for the matmul that follows, from the input %x.
std::vector<CaseInPrecision> overflowing_cases() {
  const auto make = [](const char* name, const std::string& start, const char* rows,
                       std::optional<DataType> weight_type = {}) {
    const std::string end = format(R"(  %r = reshape %y [{},64]  %last = constant f32[64,64] ?
                                        %z = dot %r %last  return "z" %z)",
                                   rows);
    return CaseInPrecision{{name, "%big = constant f32[] [256]  " + start + end, {}, weight_type},
                           Precision::fp16};
  };
  const std::string matmul = R"(%w = constant f32[256,256] ?  %b = constant f32[1,256] ?
      %p = dot %x %w  %s = multiply %p %big  %a = add %s %b  )";
  const std::string rows = R"(%x = input "x" f32[301,256]  )";
  const std::string image = R"(%x = input "x" f32[2,64,13,11]  )";
  const std::string pixels = "  %s = multiply %c %big  %y = transpose %s [0,2,3,1]";
  return {
      make("elementwise", rows + "%y = multiply %x %big", "1204"),
      make("reduction",
           rows + "%m = reduce %x mean [1]  %d = subtract %x %m  %y = multiply %d %big", "1204"),
      make("matmul", rows + matmul + "%y = relu %a", "1204"),
      make("matmul_with_a_residual", rows + matmul + "%t = tanh %x  %y = add %a %t", "1204"),
      make("matmul_with_a_tail", rows + matmul + "%y = silu %a", "1204"),
      make("matmul_beside_infinities", rows + matmul + "%t = abs %x  %l = log %t  %y = add %a %l",
           "1204"),
      make("matmul_of_one_row", R"(%x = input "x" f32[1,256]  )" + matmul + "%y = relu %a", "4"),
      make("packed_weights", R"(%x = input "x" f32[3,256]  )" + matmul + "%y = relu %a", "12",
           DataType::int8),
      make("narrow_matmul", R"(%x = input "x" f32[900,32]  %w = constant f32[32,32] ?
           %p = dot %x %w  %y = multiply %p %big)",
           "450"),
      make("convolution",
           image +
               "%w = constant f32[64,64,3,3] ?  %c = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 1" +
               pixels,
           "286"),
      make("depthwise",
           image +
               "%w = constant f32[64,1,3,3] ?  %c = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 64" +
               pixels,
           "286"),
      make("wide_depthwise",
           image +
               "%w = constant f32[64,1,7,7] ?  %c = conv %x %w [7,7] [1,1] [1,1] [3,3] [3,3] 64" +
               pixels,
           "286"),
      make("back_to_back",
           R"(%x = input "x" f32[301,32]  %w = constant f32[32,128] ?  %v = constant f32[128,64] ?
           %p = dot %x %w  %s = multiply %p %big  %h = relu %s  %y = dot %h %v)",
           "301"),
      make("gate",
           rows + matmul +
               R"(%g = slice %a [0,0] [1,1] [301,128]  %u = slice %a [0,128] [1,1] [301,128]
           %t = sigmoid %g  %y = multiply %t %u)",
           "602"),
      make("pooled_stem", R"(%x = input "x" f32[2,3,14,12]  %w = constant f32[64,3,3,3] ?
           %c = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  %s = multiply %c %big
           %m = window_reduce %s max [2,2] [2,2] [1,1] [0,0] [0,0]  %y = transpose %m [0,2,3,1])",
           "84"),
  };
}

class OverflowChecks : public testing::TestWithParam<std::tuple<Device, CaseInPrecision>> {};

TEST_P(OverflowChecks, EveryCandidateReportsOneLargeElement) {
  const auto& [device, tested] = GetParam();
  const runtime::Backend& backend = runtime::backend_for(device);
  const CompiledCase compiled = compile_every_candidate(
      tested, {backend.info().architecture, &backend, Precision::fp16, !is_under_racecheck()});
  const auto queue = backend.create_queue({});
  // Runs the graph's fusions until one overflows, and returns whether one has.
  const auto check = [&](const ir::Graph& graph, float last) {
    const ir::Value input = graph.inputs()[0];
    std::unordered_map<ir::Value, Tensor> values{{input, random_input(input, {})}};
    values[input].values<float>().back() = last;
    for (const auto& node : graph.nodes()) {
      if (!std::holds_alternative<ir::op::Fusion>(node->op)) continue;
      const auto operands = transformed(node->operands, [&](ir::Value x) {
        return is_constant(x) ? *constant_of(x) : values.at(x);
      });
      const auto results = reference::evaluate(node->op, operands, {});
      for (int i = 0; i < length(results); ++i) values[node->result(i)] = results[i];
      const bool overflows = !std::ranges::all_of(results, is_finite);

      const builder::Problem problem = builder::make_problem(*node, {});
      builder::Trial trial(
          backend, problem, 1, transformed(axis_range(0, length(operands)), [&](int i) {
            return transposed(operands[i], node->operands[i].type().memory_order());
          }));
      const auto fusion = std::ranges::find(compiled.fusions, node.get(), &CompiledFusion::node);
      for (const plan::Variant& variant :
           fusion != compiled.fusions.end() ? fusion->variants : std::vector<plan::Variant>()) {
        trial.results_of(trial.load(variant), *queue);
        EXPECT_EQ(queue->take_fault(), overflows ? -1 : 0)
            << builder::operations_of(problem.fusion) << " by " << variant.name;
      }
      if (overflows) return true;
    }
    return false;
  };
  for (const ir::Graph* graph : {compiled.fused.get(), compiled.joined.get()}) {
    EXPECT_FALSE(check(*graph, 1));
    EXPECT_TRUE(check(*graph, 60000));
  }
}

INSTANTIATE_TEST_SUITE_P(On, OverflowChecks,
                         testing::Combine(testing::ValuesIn(devices()),
                                          testing::ValuesIn(overflowing_cases())),
                         device_and_case_name);

/// Layers that each multiply the values by about 100, and then one that brings them back.
class Widening : public testing::TestWithParam<Device> {
 protected:
  static constexpr int64_t kWidth = 64;

  Engine engine(Precision precision, std::vector<State> states = {}) const {
    Network network;
    const auto input = network.add_input("x", DataType::float32, {5, kWidth});
    auto x = input;
    for (unsigned layer = 0; const float factor : {30.0F, 30.0F, 1e-4F}) {
      Tensor weights = floats({kWidth, kWidth}, ++layer);
      for (float& weight : weights.values<float>()) weight *= factor;
      x = network.add_matrix_multiply(x, network.add_constant(weights));
      if (layer < 3) x = network.add_activation(x, Activation::relu);
    }
    network.mark_output(x, "y");
    const BuilderConfig config = runnable({.precision = precision, .states = std::move(states)});
    return Engine(Builder(GetParam()).build(network, config), GetParam());
  }

  static Tensor input(float factor) {
    Tensor x = floats({5, kWidth}, 9);
    for (float& element : x.values<float>()) element *= factor;
    return x;
  }

  testing::AssertionResult is_right(const Tensor& got, const Tensor& x) const {
    return is_close(got, engine(Precision::fp32).create_context().run({{"x", x}}).at("y"), 5e-3);
  }

  const LogCapture notes_{Severity::warning};
};

TEST_P(Widening, RunWidensOnceForAllContexts) {
  const Engine half = engine(Precision::fp16);
  Context early = half.create_context();
  const Tensor small = input(1);
  const Tensor large = input(50);
  EXPECT_TRUE(is_right(early.run({{"x", small}}).at("y"), small));
  EXPECT_EQ(notes_.text(), "");

  EXPECT_TRUE(is_right(half.create_context().run({{"x", large}}).at("y"), large));
  const std::string first = notes_.text();
  EXPECT_THAT(first, HasSubstr("outgrew fp16, so this engine keeps it in fp32"));
  EXPECT_TRUE(is_right(early.run({{"x", large}}).at("y"), large));
  EXPECT_TRUE(is_right(half.create_context().run({{"x", large}}).at("y"), large));
  EXPECT_EQ(notes_.text(), first);
}

TEST_P(Widening, ReachesFromAnInputThroughEveryLayer) {
  const Tensor huge = input(1e7);
  EXPECT_TRUE(is_right(engine(Precision::fp16).create_context().run({{"x", huge}}).at("y"), huge));
  EXPECT_THAT(notes_.text(), HasSubstr("input \"x\" outgrew fp16"));
  EXPECT_THAT(notes_.text(), testing::Not(HasSubstr("every activation")));
}

TEST_P(Widening, EnqueueFailsButCallsThatWaitRecover) {
  for (const bool submits : {false, true}) {
    Context context = engine(Precision::fp16).create_context();
    const OnDevice x(GetParam(), input(50));
    const OnDevice y(GetParam(), input(0));
    context.bind("x", x.view);
    context.bind("y", y.view);
    context.enqueue();
    EXPECT_THAT([&] { context.synchronize(); }, fails_with(ErrorCode::overflow, "outgrew fp16"));
    // The failure of a run that nothing has waited for is not lost.
    context.enqueue();
    EXPECT_THAT([&] { context.execute(); }, fails_with(ErrorCode::overflow, "outgrew fp16"));

    submits ? context.submit().get() : context.execute();
    EXPECT_TRUE(is_right(y.contents(), x.contents()));
    context.enqueue();
    context.synchronize();
  }
}

TEST_P(Widening, AStateInTheCallersMemoryIsNotRunTwice) {
  Context context = engine(Precision::fp16, {{"x", "y"}}).create_context();
  const Tensor large = input(50);
  const OnDevice x(GetParam(), large);
  context.bind("x", x.view);
  EXPECT_THAT([&] { context.execute(); }, fails_with(ErrorCode::overflow, "outgrew fp16"));
  EXPECT_TRUE(is_right(context.run({{"x", large}}).at("y"), large));
}

TEST_P(Widening, AnInfiniteInputSpoilsOnlyItsRowAndItsRun) {
  Context context = engine(Precision::fp16).create_context();
  const Tensor plain = input(1);
  const Tensor before = context.run({{"x", plain}}).at("y");
  Tensor x = input(1);
  x.values<float>().back() = std::numeric_limits<float>::infinity();
  const Tensor y = context.run({{"x", x}}).at("y");
  const auto other_rows = [](const Tensor& all) {
    return gather_strided(all.data(), all.type(), {4, kWidth}, {kWidth, 1});
  };
  EXPECT_TRUE(is_close(other_rows(y), other_rows(before), 5e-3));
  EXPECT_TRUE(is_close(context.run({{"x", plain}}).at("y"), before, 0));
  EXPECT_EQ(notes_.text(), "");
}

INSTANTIATE_TEST_SUITE_P(On, Widening, testing::ValuesIn(devices()),
                         [](const auto& test) { return device_name(test.param); });

}  // namespace
}  // namespace taut::tests

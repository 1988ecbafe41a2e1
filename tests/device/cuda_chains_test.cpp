// Chains in whole plans. The kernel harness checks their candidates.
#include "builder/chains.h"
#include "builder/pipeline.h"
#include "builder/tuning/candidate_timing.h"
#include "builder/tuning/tuner.h"
#include "device/devices.h"
#include "device/harness.h"
#include "device/memory.h"
#include "plan/access.h"
#include "reference/evaluate.h"

namespace taut::tests {
namespace {

using testing::HasSubstr;
using testing::Not;

/// The residual `r` decides the mean and the size of the norm's rows.
const std::string kBlock = R"(
  %x = input "x" f32[200,320]  %r = input "r" f32[200,320]  %v = constant f32[320,320] ?
  %g = constant f32[1,320] ?  %s = constant f32[1,320] ?  %w = constant f32[320,96] ?
  %d = dot %x %v  %h = add %d %r  %n = normalize %h [1] 1e-12 true
  %p = multiply %n %g  %a = add %p %s  %y = dot %a %w  )";

/// What the chains compute.
std::vector<std::string> chains_in(const std::string& text,
                                   const std::string& architecture = "sm_90") {
  const auto target = builder::open_target({architecture, nullptr, Precision::fp16});
  const auto fused =
      specialize(*optimized_graph({{"", text}, Precision::fp16}), *target, Precision::fp16);
  const auto joined = builder::join_chains(*fused, find_chains(*fused, *target));
  verify(*joined);
  return transformed(builder::chain_nodes(*joined),
                     [](const ir::Node* node) { return builder::operations_of(fusion_of(*node)); });
}

TEST(Chains, AreFoundOnlyWhereTheTargetHasTheirKernels) {
  EXPECT_THAT(chains_in(kBlock + "return %y"),
              testing::ElementsAre(testing::StartsWith("dot add, reduce")));
  EXPECT_THAT(chains_in(kBlock + "return %y", "sm_80"), testing::IsEmpty());
}

TEST(Chains, AreNotJoinedAcrossAStepThatNeedsALink) {
  const std::string start = R"(%x = input "x" f32[300,32]  %v = constant f32[32,128] ?
    %w = constant f32[128,32] ?  %d = dot %x %v  %h = relu %d  )";
  EXPECT_EQ(chains_in(start + "%y = dot %h %w  %m = reduce %h max [0]  return %y %m").size(), 1);
  EXPECT_EQ(chains_in(start + "%m = reduce %h max [0]  %y = dot %h %w  return %y %m").size(), 0);
}

class NormChains : public testing::TestWithParam<Device> {
 protected:
  using Inputs = std::vector<Tensor>;

  /// Untimed, so that every chain is joined.
  Tensor run(const Inputs& inputs, bool hopper_kernels = true) {
    const BuilderConfig config{
        .precision = Precision::fp16, .hopper_kernels = hopper_kernels, .effort = Effort::quick};
    builder::ProgressReporter progress({});
    plan::Contents contents =
        builder::make_portable(*optimized_graph({{"", text_}, Precision::fp16}), config);
    builder::add_targets(contents, GetParam(), config, progress);
    return Engine(PlanAccess::make(contents), GetParam())
        .create_context()
        .run({{"x", inputs[0]}, {"r", inputs[1]}})
        .at("y");
  }

  double error(const Inputs& inputs, bool hopper_kernels = true) {
    return builder::relative_error(run(inputs, hopper_kernels),
                                   reference::evaluate(*parse_graph(text_), inputs)[0]);
  }

  static Tensor around(float mean, float spread, unsigned seed) {
    Tensor x = floats({200, 320}, seed);
    for (float& element : x.values<float>()) element = mean + spread * element;
    return x;
  }

  std::string text_ = kBlock + R"(return "y" %y)";
  const LogCapture notes_{Severity::warning};
};

TEST_P(NormChains, LoseLittleMoreToALargeMeanThanSeparateNormsDo) {
  for (const float mean : {0.0F, 30.0F, -300.0F}) {
    const Inputs inputs{around(0, 1, 1), around(mean, 1, 2)};
    EXPECT_LT(error(inputs), 2 * error(inputs, false)) << mean;
  }
}

TEST_P(NormChains, GiveTheShiftForRowsOfEqualElements) {
  EXPECT_LT(error({around(0, 0, 1), around(3, 0, 2)}), 3e-3);
}

TEST_P(NormChains, RecoverFromAnOverflowInTheirMiddle) {
  EXPECT_LT(error({around(0, 30000, 1), around(0, 60000, 2)}), 3e-3);
  EXPECT_THAT(notes_.text(), HasSubstr("outgrew fp16"));
  EXPECT_THAT(notes_.text(), Not(HasSubstr("every activation")));
}

INSTANTIATE_TEST_SUITE_P(On, NormChains, testing::ValuesIn(devices()),
                         [](const auto& test) { return device_name(test.param); });

}  // namespace
}  // namespace taut::tests

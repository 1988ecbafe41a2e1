// With no GPU, every generated kernel must still compile for the architectures that differ most,
// and keep within their shared memory and registers.
#include "backends/cuda/run/launch_limits.h"
#include "device/harness.h"

namespace taut::tests {
namespace {

class Compilation : public testing::TestWithParam<std::tuple<std::string, CaseInPrecision>> {};

TEST_P(Compilation, EveryCandidateGivesACubin) {
  const auto& [architecture, tested] = GetParam();
  if (const auto reason = why_no_kernels(architecture, tested)) GTEST_SKIP() << *reason;
  const cuda::Architecture limits = cuda::parse_architecture(architecture).value();
  int kernels = 0;
  for (const CompiledFusion& fusion :
       compile_every_candidate(tested, {architecture, nullptr, tested.precision}).fusions) {
    for (const plan::Variant& variant : fusion.variants) {
      for (const plan::Step& step : variant.steps) {
        if (step.kind != cuda::KernelStep::kKind) continue;
        const auto kernel = from_bytes<cuda::KernelStep>(step.payload);
        EXPECT_THAT(kernel.cubin, testing::StartsWith("\177ELF")) << variant.name;
        EXPECT_EQ(why_cannot_launch(kernel, limits), std::nullopt) << variant.name;
        EXPECT_GE(resources_of(kernel, limits).registers, std::max(kernel.least_registers, 1));
        ++kernels;
      }
    }
  }
  EXPECT_GT(kernels, 0);
}

TEST(DriverOnlyPlans, HoldNothingButTautsKernels) {
  for (const CaseInPrecision& tested : all_cases()) {
    if (case_name(tested) != "residual_block_fp16" && case_name(tested) != "odd_matmul_fp32")
      continue;
    for (const CompiledFusion& fusion :
         compile_every_candidate(tested, {"sm_80", nullptr, tested.precision, false}).fusions) {
      for (const plan::Variant& variant : fusion.variants)
        EXPECT_THAT(variant.steps,
                    testing::Each(testing::Field(&plan::Step::kind, cuda::KernelStep::kKind)));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(For, Compilation,
                         testing::Combine(testing::ValuesIn(kGpus), testing::ValuesIn(all_cases())),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" +
                                  case_name(std::get<1>(test.param));
                         });

}  // namespace
}  // namespace taut::tests

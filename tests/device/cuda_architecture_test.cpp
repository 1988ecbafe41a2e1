// The table of GPU architectures.
#include "backends/cuda/run/architecture.h"
#include "backends/cuda/run/steps.h"
#include "device/harness.h"

namespace taut::tests {
namespace {

using cuda::parse_architecture;

int portable_kb(std::string_view name) {
  return parse_architecture(name).value().portable_shared_bytes() / 1024;
}

TEST(Architectures, BeginWithTuring) {
  for (const char* name : {"sm_70", "sm_", "sm_90x", "sm_-90", "90", ""})
    EXPECT_FALSE(parse_architecture(name)) << name;
  EXPECT_EQ(parse_architecture("sm_80").value().name(), "sm_80");
}

TEST(Architectures, RunTheCodeOfEarlierOnesWithTheirMajorVersion) {
  const auto runs = [](std::string_view gpu, std::string_view code) {
    return parse_architecture(gpu).value().runs_code_of(parse_architecture(code).value());
  };
  EXPECT_TRUE(runs("sm_89", "sm_80"));
  EXPECT_TRUE(runs("sm_121", "sm_120"));
  EXPECT_FALSE(runs("sm_80", "sm_86"));
  EXPECT_FALSE(runs("sm_90", "sm_89"));
  EXPECT_FALSE(runs("sm_87", "sm_80"));
  EXPECT_FALSE(runs("sm_89", "sm_87"));
  EXPECT_TRUE(runs("sm_86-on-sm_90", "sm_80-on-sm_90"));
  EXPECT_FALSE(runs("sm_86-on-sm_90", "sm_86"));
  EXPECT_FALSE(runs("sm_86", "sm_86-on-sm_90"));
  EXPECT_FALSE(runs("sm_90", "sm_86-on-sm_90"));
}

TEST(Architectures, KeepToTheSharedMemoryOfEveryGpuThatRunsTheirCode) {
  EXPECT_EQ(parse_architecture("sm_80").value().shared_kb_per_block, 163);
  EXPECT_EQ(portable_kb("sm_80"), 99);
  EXPECT_EQ(portable_kb("sm_80-on-sm_90"), 99);
  EXPECT_EQ(portable_kb("sm_87"), 163);
  EXPECT_EQ(portable_kb("sm_90"), 227);
  EXPECT_EQ(portable_kb("sm_100"), 227);
  EXPECT_EQ(portable_kb("sm_120"), 99);
}

TEST(Architectures, ThatAreNotListedGetTheLeastThatIsSafe) {
  const cuda::Architecture unknown = parse_architecture("sm_91").value();
  EXPECT_EQ(unknown.compiler_target(), "sm_91");
  EXPECT_EQ(unknown.has.tensor_cores, cuda::TensorCores::mma_sync);
  EXPECT_TRUE(unknown.has.dependent_launch);
  EXPECT_EQ(portable_kb("sm_91"), 99);
}

TEST(Architectures, ThatAreEmulatedKeepTheirLimitsAndCompileForTheirHost) {
  const cuda::Architecture guest = parse_architecture("sm_86-on-sm_90").value();
  EXPECT_EQ(guest.name(), "sm_86-on-sm_90");
  EXPECT_EQ(guest.compiler_target(), "sm_90");
  EXPECT_EQ(guest.shared_kb_per_block, 99);
  EXPECT_FALSE(guest.has.dependent_launch);
  EXPECT_EQ(parse_architecture("sm_90-on-sm_90").value().compiler_target(), "sm_90a");
  for (const char* name : {"sm_80-on-sm_86", "sm_89-on-sm_80", "sm_90-on-sm_100"}) {
    EXPECT_THAT([&] { parse_architecture(name); },
                fails_with(ErrorCode::invalid_argument, "cannot emulate"));
  }
}

/// The assembler refuses an instruction that an architecture lacks, so this checks the table's fp8
/// and dependent launch.
TEST(Architectures, AllCompileAKernelWithTheirFeatures) {
  const CaseInPrecision tested{{"to_fp8", R"(
      %x = input "x" f32[64]  %step = constant f32[] [0.01]  %none = constant f32[] [0]
      %y = quantize %x %step %none e4m3fn  return "y" %y)"},
                               Precision::fp32};
  for (const int capability : {80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121}) {
    const CompiledCase compiled = compile_every_candidate(tested, {format("sm_{}", capability)});
    const plan::Step& step = compiled.fusions.at(0).variants.at(0).steps.at(0);
    EXPECT_THAT(from_bytes<cuda::KernelStep>(step.payload).cubin, testing::StartsWith("\177ELF"));
  }
}

}  // namespace
}  // namespace taut::tests

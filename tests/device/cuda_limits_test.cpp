// Every candidate against the limits of every architecture. To be quick, this compiles almost
// nothing: cuda_compile_test.cpp adds static shared memory and registers.
#include <limits>

#include "backends/cuda/run/launch_limits.h"
#include "device/harness.h"

namespace taut::tests {
namespace {

using cuda::Architecture;
using cuda::KernelStep;
using testing::HasSubstr;
using testing::Optional;

std::vector<KernelStep> kernels_of(const plan::Variant& variant) {
  std::vector<KernelStep> kernels;
  for (const plan::Step& step : variant.steps) {
    if (step.kind == KernelStep::kKind) kernels.push_back(from_bytes<KernelStep>(step.payload));
  }
  return kernels;
}

/// Returns the most shared memory that any candidate uses.
int expect_within_limits(const CaseInPrecision& tested, const Architecture& architecture) {
  const CompiledCase compiled =
      compile_every_candidate(tested, {.architecture = architecture.name(),
                                       .precision = tested.precision,
                                       .vendor_libraries = false,
                                       .compiles = false});
  int most = 0;
  for (const CompiledFusion& fusion : compiled.fusions) {
    bool has_portable = false;
    for (const plan::Variant& variant : fusion.variants) {
      SCOPED_TRACE(format("{} on {} by {}", case_name(tested), architecture.name(), variant.name));
      int shared_bytes = 0;
      for (const KernelStep& kernel : kernels_of(variant)) {
        EXPECT_EQ(why_cannot_launch(kernel, architecture), std::nullopt);
        shared_bytes = std::max(shared_bytes, kernel.shared_bytes);
        for (const Bindings& sizes : corner_sizes(*compiled.fused)) {
          const int64_t blocks = evaluate(kernel.blocks, sizes);
          EXPECT_LE(blocks, std::numeric_limits<int>::max());
          EXPECT_EQ(blocks % kernel.cluster, 0);
        }
      }
      has_portable = has_portable || shared_bytes <= architecture.portable_shared_bytes();
      most = std::max(most, shared_bytes);
    }
    EXPECT_TRUE(has_portable) << case_name(tested) << " has no fallback on " << architecture.name();
  }
  return most;
}

CaseInPrecision attention_case(int queries, int head, Precision precision) {
  return {{format("{}_queries_with_heads_of_{}", queries, head),
           format(R"(%q = input "q" f32[1,2,{0},{1}]  %k = input "k" f32[1,2,300,{1}]
                     %v = input "v" f32[1,2,300,{1}]  %y = attention %q %k %v 0.1 false
                     return "y" %y)",
                  queries, head)},
          precision};
}

class Limits : public testing::TestWithParam<int> {
 protected:
  Architecture architecture_ = cuda::find_architecture(GetParam()).value();
};

TEST_P(Limits, HoldForEveryCase) {
  for (const CaseInPrecision& tested : all_cases()) {
    if (!why_no_kernels(architecture_.name(), tested)) expect_within_limits(tested, architecture_);
  }
}

TEST_P(Limits, HoldForEveryHeadSizeAndAreUsed) {
  int most = 0;
  for (int head = 8; head <= 272; head += 8) {
    for (const Precision precision : {Precision::fp32, Precision::fp16}) {
      for (const int queries : {1, 200}) {
        most = std::max(
            most, expect_within_limits(attention_case(queries, head, precision), architecture_));
      }
    }
  }
  EXPECT_GT(most, architecture_.shared_bytes_per_block() * 2 / 3);
}

INSTANTIATE_TEST_SUITE_P(For, Limits,
                         testing::ValuesIn(transformed(cuda::known_architectures(),
                                                       [](const Architecture& known) {
                                                         return known.capability;
                                                       })),
                         [](const auto& test) { return format("sm_{}", test.param); });

TEST(LaunchLimits, CountStaticSharedMemoryAndRegisters) {
  const CaseInPrecision tested{{"scan", R"(%x = input "x" f32[3,700]  %y = prefix %x sum
                                           return "y" %y)"},
                               Precision::fp32};
  for (const char* name : {"sm_86", "sm_90", "sm_120", "sm_86-on-sm_90"}) {
    const Architecture architecture = cuda::parse_architecture(name).value();
    KernelStep kernel =
        kernels_of(compile_every_candidate(tested, {name}).fusions.at(0).variants.at(0)).at(0);
    const cuda::KernelResources used = resources_of(kernel, architecture);
    EXPECT_EQ(used.shared_bytes, kernel.threads / 32 * 4) << name;  // a total for each warp
    EXPECT_GT(used.registers, 8);

    kernel.shared_bytes = architecture.shared_bytes_per_block() - kernel.threads / 32 * 4;
    EXPECT_EQ(why_cannot_launch(kernel, architecture), std::nullopt);
    ++kernel.shared_bytes;
    EXPECT_THAT(why_cannot_launch(kernel, architecture), Optional(HasSubstr("shared memory")));
    kernel.cubin.resize(100);
    EXPECT_THAT([&] { resources_of(kernel, architecture); },
                fails_with(ErrorCode::invalid_plan, "damaged"));
  }
}

TEST(LaunchLimits, NameWhatIsExceeded) {
  const Architecture ada = cuda::parse_architecture("sm_89").value();
  EXPECT_EQ(why_cannot_launch({.name = "k", .threads = 1056}, ada),
            "k needs 1056 threads in a block, but sm_89 allows 1024");
  EXPECT_EQ(why_cannot_launch({.name = "k", .threads = 32, .cluster = 2}, ada),
            "k needs 2 blocks in a cluster, but sm_89 allows 1");
}

}  // namespace
}  // namespace taut::tests

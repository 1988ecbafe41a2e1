// The CPU's own convolutions and matmuls, at sizes that leave tiles and vectors partly filled.
#include <cmath>
#include <limits>

#include "base/tensor.h"
#include "builder/tuning/trial.h"
#include "builder/tuning/tuner.h"
#include "device/devices.h"
#include "device/harness.h"

namespace taut::tests {
namespace {

using enum Precision;

const bool kRegisteredInIntegers = register_quantized_cases({
    {.name = "long_depthwise_sums_of_the_largest_products",
     .graph = R"(
        %x = input "x" bool[1,11,700]  %full = constant u8[] [255]  %less = constant u8[] [254]  %wf = constant f32[11,1,601] ?
        %tiny = constant f32[] [0.00001]  %none = constant f32[] [0]  %size = abs %wf  %w = quantize %size %tiny %none i8
        %a = select %x %full %less  %0 = conv %a %w [601] [1] [1] [9] [9] 11  %y = cast %0 f32
        return "y" %y)",
     .precisions = {fp32},
     .families = {takes("depthwise", kCpu)}},
});

const bool kRegisteredForTheCpu = register_cases({
    {.name = "winograd",
     .graph = R"(
        size h 1 13 22
        %x = input "x" f32[2,19,h,11]  %r = input "r" f32[2,83,h,11]
        %w = constant f32[83,19,3,3] ?  %b = constant f32[1,83,1,1] ?  %v = constant f32[16,83,3,3] ?
        %t = tanh %r  %c = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  %s = add %c %b  %u = add %s %t  %a = silu %u
        %y = conv %a %v [3,3] [1,1] [1,1] [2,0] [3,1] 1
        return "y" %y)",
     .precisions = {fp32, tf32},
     .families = {takes("winograd", kCpu)}},
    {.name = "tails_on_bands",
     .graph = R"(
        size n 1 7 9
        %x = input "x" f32[n,5,21,13]  %w = constant f32[18,5,3,1] ?  %g = input "g" f32[n,18,1,1]
        %c = conv %x %w [3,1] [1,1] [1,1] [1,0] [1,0] 1  %m = multiply %c %g  %y = max %m %c
        %a = input "a" f32[5*n,9]  %v = constant f32[9,2101] ?  %d = dot %a %v  %e = abs %d  %z = transpose %e [1,0]
        return "y" %y "d" %d "z" %z)",
     .precisions = {fp32},
     .families = {takes("gemm", kCpu)}},
    {.name = "depthwise_with_ragged_channels",
     .graph = R"(
        size w 1 6 150
        %x = input "x" f32[2,45,4,w]  %k = constant f32[45,1,3,7] ?  %b = constant f32[1,45,1,1] ?
        %t = tanh %x  %c = conv %t %k [3,7] [1,1] [1,1] [1,3] [1,3] 45  %s = add %c %b  %u = add %s %t  %y = gelu %u
        return "y" %y)",
     .precisions = {fp32},
     .families = {takes("depthwise", kCpu)}},
});

TEST(Winograd, KeepsWhatIsNotFiniteInsideItsWindows) {
  const runtime::Backend& backend = runtime::backend_for(Device::cpu());
  const CompiledCase compiled = compile_every_candidate(
      {{"", R"(%x = input "x" f32[1,64,12,12]  %w = constant f32[16,64,3,3] ?
               %y = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  return "y" %y)"},
       fp32},
      {.architecture = "cpu", .precision = tf32});
  const auto has_winograd = [](const CompiledFusion& fusion) {
    return fusion.variants.back().name.starts_with("Winograd");
  };
  const auto fusion = std::ranges::find_if(compiled.fusions, has_winograd);
  ASSERT_NE(fusion, compiled.fusions.end());
  const builder::Problem problem = builder::make_problem(*fusion->node, {});
  const auto queue = backend.create_queue({});

  for (const float special :
       {std::numeric_limits<float>::infinity(), std::numeric_limits<float>::quiet_NaN()}) {
    auto operands = transformed(fusion->node->operands, [](ir::Value x) {
      return random_tensor(x.element(), evaluate(Dims{x.type().count()}, {}), 1);
    });
    operands[problem.is_weight[0] ? 1 : 0].values<float>()[std::size_t{5 * 12 + 6} * 64] = special;
    builder::Trial trial(backend, problem, 1, operands);
    for (const plan::Variant& variant : fusion->variants) {
      const std::vector<double> got = to_reals(trial.results_of(trial.load(variant), *queue)[0]);
      EXPECT_EQ(std::ranges::count_if(got, [](double x) { return !std::isfinite(x); }), 3 * 3 * 16)
          << variant.name;
    }
  }
}

}  // namespace
}  // namespace taut::tests

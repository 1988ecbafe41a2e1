#include "host/rewrites.h"

namespace taut::tests {
namespace {

using namespace passes;

constexpr DataType kHalf = DataType::float16;
constexpr double kHalfTolerance = 3e-3;
const std::string kRows = R"(%x = input "x" f32[3,8])";

TEST(ChangeIoType, CastsOnlyFloats) {
  expect_text([](Graph& graph) { change_io_type(graph, kHalf); }, R"(
    %x = input "x" f32[4]  %i = input "i" i64[2]  %y = gather %x %i 0  return "y" %y "j" %i)",
              R"(
    %h = input "x" f16[4]  %x = cast %h f32  %i = input "i" i64[2]
    %g = gather %x %i 0  %y = cast %g f16  return "y" %y "j" %i)");
}

TEST(KeepFp32, MarksTheNodesThatAnOverrideNames) {
  expect_rewrite(
      [](Graph& graph) {
        keep_fp32(graph, kHalf, {{"/head/*", Precision::fp32}});
      },
      kRows, R"(%a = exp %x from ["/body/Exp"]  %b = tanh %a from ["/head/Tanh"]  return %b)",
      R"(%a = exp %x  %b = tanh %a  %k = keep_wide %b "it matches \"/head/*\""  return %k)");
}

TEST(KeepFp32, MarksWhatTheWeightsCanPushOutOfFloat16) {
  const std::string start = R"(%x = input "x" f32[3,4]  %n = normalize %x [1] 0 false
    %w = constant f32[4,1] [5e4,5e4,5e4,5e4]  %d = dot %n %w)";
  expect_rewrite([](Graph& graph) { keep_fp32(graph, kHalf, {}); }, start, "return %d",
                 R"(%k = keep_wide %d "its weights let it reach 2.0e+05"  return %k)");
  expect_rewrite([](Graph& graph) { keep_fp32(graph, DataType::bfloat16, {}); }, start, "return %d",
                 "return %d");
}

TEST(ScaleTinyWeights, MovesAPowerOfTwoToTheResult) {
  expect_rewrite(
      scale_tiny_weights, R"(%x = input "x" f32[3,2])",
      "%w = constant f32[2,1] [9.5367431640625e-7,-4.76837158203125e-7]  %d = dot %x %w  return %d",
      R"(%w = constant f32[2,1] [1,-0.5]  %d = dot %x %w
    %unit = constant f32[] [9.5367431640625e-7]  %y = multiply %d %unit  return %y)");
}

TEST(NarrowContractions, CastsOperandsBeforeTheirViews) {
  expect_rewrite([](Graph& graph) { narrow_contractions(graph, kHalf); }, kRows,
                 "%t = reshape %x [1,24]  %w = constant f32[24,2] ?  %d = dot %t %w  return %d",
                 R"(%h = cast %x f16  %t = reshape %h [1,24]  %w = constant f16[24,2] ?
    %d = dot %t %w  return %d)",
                 kHalfTolerance);
}

TEST(NarrowContractions, KeepsWeightsThatFloat16CannotHold) {
  expect_rewrite([](Graph& graph) { narrow_contractions(graph, kHalf); },
                 R"(%x = input "x" f32[3,2]  %w = constant f32[2,1] [1,70000]  %d = dot %x %w)",
                 "return %d",
                 R"(%k = keep_wide %d "float16 would not hold its operands"  return %k)");
}

TEST(NarrowContractions, KeepsTheLayerThatGivesADivisorButNotThoseBeforeIt) {
  const auto graph = rewritten([](Graph& g) { narrow_contractions(g, kHalf); }, kRows + R"(
    %s = sigmoid %x  %v = constant f32[8,8] ?  %a = dot %s %v  %p = abs %a
    %w = constant f32[8,1] [1,2,3,4,5,6,7,8]  %d = dot %p %w  %y = divide %x %d  return %y)",
                               kHalfTolerance);
  EXPECT_EQ(operations(*graph), "sigmoid cast dot abs dot keep_wide divide");
}

TEST(WidenOverflows, GivesOnlyTheReadersFloat32Operands) {
  const plan::Widening widening{.overflows = {{.origins = {"first"}, .has_contraction = true}}};
  expect_rewrite(
      [&](Graph& graph) { widen_overflows(graph, widening); },
      kRows + R"( %h = cast %x f16  %v = constant f16[8,8] ?  %a = dot %h %v from ["first"])",
      R"(%r = cast %a f16  %w = constant f16[8,4] ?  %b = dot %r %w from ["second"]  return %b)",
      R"(%k = keep_wide %a "it has overflowed"  %w = constant f32[8,4] ?  %b = dot %k %w  return %b)",
      kHalfTolerance);
}

}  // namespace
}  // namespace taut::tests

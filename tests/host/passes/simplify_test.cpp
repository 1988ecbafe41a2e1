#include "host/rewrites.h"

namespace taut::tests {
namespace {

using namespace passes;

const std::string kInput = R"(size n 1 2 8  %x = input "x" f32[n,4,6])";

TEST(Simplify, CancelsTransposes) {
  expect_rewrite(simplify, kInput,
                 "%a = transpose %x [1,2,0]  %b = transpose %a [2,0,1]  return %b", "return %x");
  expect_rewrite(
      simplify, kInput,
      "%a = reshape %x [n*4,6]  %b = transpose %a [1,0]  %c = reshape %b [6,n,4]  return %c",
      "%t = transpose %x [2,0,1]  return %t");
  expect_rewrite(simplify, kInput, "%a = reshape %x [n,1,24]  %b = transpose %a [1,0,2]  return %b",
                 "%r = reshape %x [1,n,24]  return %r");
}

TEST(Simplify, CancelsTransposesAroundAGather) {
  const std::string gathered = kInput + " %i = constant i64[5] [5,0,-2,3,3] ";
  expect_rewrite(
      simplify, gathered,
      "%a = transpose %x [2,0,1]  %g = gather %a %i 0  %b = transpose %g [1,2,0]  return %b",
      "%g = gather %x %i 2  return %g");
  const std::string others =
      "%a = transpose %x [2,0,1]  %g = gather %a %i 0  %b = transpose %g [1,0,2]  return %b";
  expect_rewrite(simplify, gathered, others, others);
}

TEST(Simplify, RejoinsAdjacentSlices) {
  const std::string halves =
      kInput + " %a = slice %x [0,0,0] [1,1,1] [n,1,6]  %b = slice %x [0,1,0] [1,1,1] [n,3,6] ";
  expect_rewrite(simplify, halves, "%j = concat %a %b %b %a 1  return %j",
                 "%j = concat %x %b %a 1  return %j");
}

TEST(Simplify, FoldsOnlyZeroPadsIntoAConvolution) {
  const auto with = [](int fill, const std::string& before) {
    return operations(*rewritten(simplify, format(R"(
      %x = input "x" f32[1,2,5]  %w = constant f32[3,2,3] ?  %fill = constant f32[] [{}]
      %p = pad %x %fill {} [0,0,0]  %y = conv %p %w [3] [2] [1] [1] [1] 1  return %y)",
                                                  fill, before)));
  };
  EXPECT_EQ(with(0, "[0,0,1]"), "conv");
  EXPECT_EQ(with(1, "[0,0,1]"), "pad conv");
  EXPECT_EQ(with(0, "[0,0,-1]"), "pad conv");
  EXPECT_EQ(with(0, "[1,0,1]"), "pad conv");
}

TEST(Simplify, FoldsConstantsAndSizes) {
  expect_rewrite(simplify, kInput, "%a = constant f32[2] [1,4]  %b = sqrt %a  return %b",
                 "%b = constant f32[2] [1,2]  return %b");
  expect_rewrite(simplify, kInput,
                 "%s = dims i64 [3] [n,4,6]  %i = constant i64[2] [-1,0]  %g = gather %s %i 0  %m "
                 "= multiply %g %g  return %m",
                 "%m = dims i64 [2] [36,n*n]  return %m");
}

TEST(Simplify, KeepsBroadcastsForLast) {
  expect_rewrite(simplify, R"(%x = input "x" f32[1,6])",
                 "%b = broadcast %x [4,6]  %r = reshape %b [2,2,6]  %e = exp %r  return %e",
                 "%r = reshape %x [1,1,6]  %e = exp %r  %b = broadcast %e [2,2,6]  return %b");
}

TEST(Simplify, RespellsArithmetic) {
  expect_rewrite(simplify, kInput,
                 "%two = constant f32[] [2]  %p = power %x %two  %s = reduce %p sum [2]  %six = "
                 "constant f32[] [6]  %m = divide %s %six  return %m",
                 "%p = multiply %x %x  %m = reduce %p mean [2]  return %m");
  expect_rewrite(simplify, kInput,
                 "%zero = constant f32[] [0]  %a = subtract %x %zero  %m = max %zero %a  return %m",
                 "%m = relu %x  return %m");
}

TEST(Simplify, KeepsACastThatRounds) {
  EXPECT_EQ(operations(*rewritten(simplify, kInput + " %h = cast %x f16  %w = cast %h f32  %d = "
                                                     "cast %w f64  %y = cast %d f32  return %y")),
            "cast cast");
}

TEST(Simplify, TurnsAKnownIndexIntoAView) {
  EXPECT_EQ(operations(*rewritten(
                simplify, kInput + " %i = constant i64[] [-1]  %y = gather %x %i 0  return %y")),
            "");
}

TEST(CommonSubexpressions, AreComputedOnce) {
  expect_rewrite(eliminate_common_subexpressions, kInput,
                 "%k = constant f32[] [3]  %a = add %x %k  %l = constant f32[] [3]  %b = add %x %l "
                 " %c = subtract %a %b  return %c",
                 "%k = constant f32[] [3]  %a = add %x %k  %c = subtract %a %a  return %c");
}

TEST(FoldScales, TakesABatchNormIntoTheConvolution) {
  const std::string block =
      R"(%x = input "x" f32[2,4,5,5]  %w = constant f32[6,4,3,3] ?  %b = constant f32[1,6,1,1] ?
    %c = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  %d = add %c %b  %t = transpose %d [0,2,3,1]
    %scale = constant f32[1,1,1,6] ?  %shift = constant f32[1,1,1,6] ?  %s = multiply %t %scale  %y = add %s %shift )";
  EXPECT_EQ(operations(*rewritten(fold_scales, block + "return %y")), "conv add");
  EXPECT_EQ(operations(*rewritten(fold_scales, block + "return %y %d")), "conv add multiply add");
}

TEST(FoldScales, LeavesAScaleOfRows) {
  const std::string text =
      R"(%x = input "x" f32[6,6]  %w = constant f32[6,6] ?  %s = constant f32[6,1] ?  %d = dot %x %w  %y = multiply %d %s  return %y)";
  EXPECT_EQ(operations(*rewritten(fold_scales, text)), "dot multiply");
}

TEST(MergeSiblings, JoinsMatmulsWithAndWithoutABias) {
  const auto graph = rewritten(merge_sibling_matmuls, kInput + R"(
    %wq = constant f32[6,8] ?  %q = dot %x %wq  %bq = constant f32[1,1,8] ?  %qb = add %q %bq
    %wk = constant f32[6,3] ?  %k = dot %x %wk
    %wv = constant f32[6,5] ?  %v = dot %x %wv  %bv = constant f32[1,1,5] ?  %vb = add %bv %v  return %qb %k %vb)");
  EXPECT_EQ(operations(*graph), "dot add");
}

TEST(Simplify, ReadsNothingForAReductionOverAnEmptyAxis) {
  const auto graph = rewritten(simplify, R"(size m 1 3 5  %x = input "x" f32[m,0]
    %e = exp %x  %y = reduce %e max [1]  return %y)");
  EXPECT_EQ(graph->inputs()[0].uses(), 0);
}

TEST(Folding, EndsWithinAPassButMayConvertEveryWeightInTheNext) {
  constexpr int64_t kCount = 1 << 20;
  const Tensor weight(DataType::uint8, {kCount});
  Graph graph;
  constant(graph, weight);
  int folds = 0;
  for (; folds < 1000 && graph.pay_for_folding(kCount); ++folds) constant(graph, weight);
  EXPECT_LT(folds, 1000);
  graph.renew_folding_allowance();
  EXPECT_TRUE(graph.pay_for_folding(kCount));
}

TEST(Simplify, CountsAMaskOfOnesAsASize) {
  expect_rewrite(
      simplify, R"(size n 0 5 9  %x = input "x" f32[n])",
      "%one = constant i64[] [1]  %m = broadcast %one [n]  %y = reduce %m sum [0]  return %y",
      "%y = dims i64 [1] [n]  return %y");
}

TEST(Simplify, MakesAProductOfAMatmulWithNothingToSum) {
  expect_rewrite(simplify, R"(%a = input "a" f32[3,1]  %b = input "b" f32[1,5])",
                 "%y = dot %a %b  return %y",
                 "%p = multiply %a %b  %zero = constant f32[] [0]  %y = add %p %zero  return %y");
}

}  // namespace
}  // namespace taut::tests

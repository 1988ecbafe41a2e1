#include "host/rewrites.h"
#include "ir/views.h"

namespace taut::tests {
namespace {

using namespace passes;
using testing::HasSubstr;

std::string activations_in(const std::string& body) {
  return operations(
      *rewritten(recognize_activations,
                 R"(%x = input "x" f32[3,5]  %half = constant f32[] [0.5]  %one = constant f32[] [1]
    %root = constant f32[] [1.4142135]  %three = constant f32[] [3]  %a = constant f32[] [0.044715]  %b = constant f32[] [0.7978846] )" +
                     body + " return %y"));
}

TEST(RecognizeActivations, FindsEverySpelling) {
  const std::string phi = "%d = divide %x %root  %e = erf %d  %p = add %e %one ";
  EXPECT_EQ(activations_in(phi + "%m = multiply %x %p  %y = multiply %m %half"), "gelu");
  EXPECT_EQ(activations_in(phi + "%m = multiply %half %x  %y = multiply %p %m"), "gelu");
  EXPECT_EQ(activations_in(phi + "%h = multiply %x %half  %m = multiply %h %e  %y = add %h %m"),
            "gelu");
  EXPECT_EQ(activations_in("%c = power %x %three  %d = multiply %c %a  %s = add %x %d  %u = "
                           "multiply %s %b  %t = tanh %u "
                           "%p = add %t %one  %h = multiply %x %half  %y = multiply %h %p"),
            "gelu_tanh");
  EXPECT_EQ(activations_in("%s = sigmoid %x  %y = multiply %s %x"), "silu");
  EXPECT_EQ(activations_in("%n = negate %x  %e = exp %n  %p = add %e %one  %y = divide %x %p"),
            "silu");
}

TEST(RecognizeActivations, LeavesWhatOnlyLooksLikeOne) {
  EXPECT_EQ(
      activations_in("%e = erf %x  %p = add %e %one  %m = multiply %x %p  %y = multiply %m %half"),
      "erf add multiply multiply");
  EXPECT_EQ(activations_in("%k = multiply %x %root  %s = sigmoid %k  %y = multiply %s %x"),
            "multiply sigmoid multiply");
}

const std::string kRows = R"(%x = input "x" f32[3,8])";

TEST(RecognizeNormalizations, FindsLayerNorm) {
  const std::string centered =
      "%m = reduce %x mean [1]  %d = subtract %x %m  %eps = constant f32[] [0.25] ";
  const std::string after = "%y = normalize %x [1] 0.25 true  return %y";
  expect_rewrite(recognize_normalizations, kRows,
                 centered +
                     "%two = constant f32[] [2]  %p = power %d %two  %v = reduce %p mean [1] "
                     "%e = add %v %eps  %s = sqrt %e  %y = divide %d %s  return %y",
                 after);
  expect_rewrite(
      recognize_normalizations, kRows,
      centered +
          "%p = multiply %x %x  %q = reduce %p mean [1]  %mm = multiply %m %m "
          "%v = subtract %q %mm  %e = add %eps %v  %r = rsqrt %e  %y = multiply %d %r  return %y",
      after);
}

TEST(RecognizeNormalizations, FindsRmsNormAndSoftmax) {
  expect_rewrite(
      recognize_normalizations, kRows,
      "%p = multiply %x %x  %v = reduce %p mean [1]  %s = sqrt %v  %one = constant f32[] [1] "
      "%r = divide %one %s  %y = multiply %x %r  return %y",
      "%y = normalize %x [1] 0 false  return %y");
  expect_rewrite(recognize_normalizations, kRows,
                 "%m = reduce %x max [0]  %d = subtract %x %m  %e = exp %d  %s = reduce %e sum [0] "
                 " %y = divide %e %s  return %y",
                 "%y = softmax %x [0]  return %y");
}

TEST(RecognizeNormalizations, DropsAShiftBeforeASoftmaxUnlessItPreventsAnOverflow) {
  const auto relaxed = [](double inner) {
    return format(
        "%c = constant f32[] [{}]  %s = multiply %x %c  %m = reduce %s max [1]  %d = subtract %s %m"
        "  %k = constant f32[] [32]  %e = multiply %d %k  %y = softmax %e [1]  return %y",
        inner);
  };
  expect_rewrite(recognize_normalizations, kRows, relaxed(1.0 / 32),
                 "%y = softmax %x [1]  return %y");
  expect_rewrite(recognize_normalizations, kRows, relaxed(0.5), relaxed(0.5));
}

/// `scores` turns %s into %t, which the softmax takes.
std::string attention_in(const std::string& scores, const std::string& outputs = "%y") {
  return print(*rewritten(recognize_attention, R"(size n 1 5 9
    %q = input "q" f32[2,3,n,4]  %k = input "k" f32[2,3,n,4]  %v = input "v" f32[2,3,n,6]  %m = input "m" bool[2,1,1,n]
    %zero = constant f32[] [0]  %none = constant f32[] [-inf]  %low = constant f32[] [-3.4028235e38]  %half = constant f32[] [0.5]
    %i = iota n  %row = reshape %i [1,1,n,1]  %column = reshape %i [1,1,1,n]  %before = less_equal %column %row
    %qs = multiply %q %half  %ks = multiply %k %half  %kt = transpose %ks [0,1,3,2]  %s = dot %qs %kt )" +
                                                   scores +
                                                   " %p = softmax %t [3]  %bad = is_nan %p  %w = "
                                                   "select %bad %zero %p  %y = dot %w %v  return " +
                                                   outputs),
               {.types = false});
}

TEST(RecognizeAttention, GathersSplitScales) {
  EXPECT_THAT(attention_in("%t = multiply %s %half"),
              HasSubstr("= attention %0 %1 %2 0.125 false"));
}

TEST(RecognizeAttention, MovesATemperatureForEachHeadToTheQuery) {
  const std::string heat = "%heat = constant f32[1,3,1,1] [2,-3,0.5] ";
  EXPECT_THAT(attention_in(heat + "%t = multiply %heat %s"), HasSubstr("= attention"));
  EXPECT_THAT(attention_in(heat + "%u = divide %s %heat  %t = select %m %u %none"),
              HasSubstr("= attention"));
  EXPECT_THAT(attention_in("%f = select %m %half %zero  %t = multiply %s %f"),
              testing::Not(HasSubstr("attention")));
}

TEST(RecognizeAttention, TakesASoftCapButNoBiasInsideIt) {
  const std::string cap = "%c = tanh %u  %big = constant f32[] [2]  %t = multiply %c %big";
  EXPECT_THAT(attention_in("%u = multiply %s %half " + cap),
              testing::ContainsRegex("= attention %0 %1 %2 0.25 false.* cap.2"));
  EXPECT_THAT(attention_in("%b = select %m %zero %half  %u = add %s %b " + cap),
              testing::Not(HasSubstr("attention")));
}

TEST(RecognizeAttention, TakesBiasesThatAreAddedToRegroupedScores) {
  const auto operations_with = [](const char* scores) {
    return operations(*rewritten(recognize_attention, format(R"(
      %q = input "q" f32[3,6,4]  %k = input "k" f32[3,4,6]  %v = input "v" f32[3,6,5]
      %rows = input "rows" f32[3,2,3,2,1]  %columns = input "columns" f32[1,2,3,1,3]
      %s = dot %q %k  %grid = reshape %s [3,2,3,2,3]  %a = add %grid %rows  %b = add %a %columns
      {}  %p = softmax %t [2]  %y = dot %p %v  return %y)",
                                                             scores)));
  };
  EXPECT_EQ(operations_with("%t = reshape %b [3,6,6]"), "add attention");
  EXPECT_THAT(operations_with("%u = transpose %b [0,3,4,1,2]  %t = reshape %u [3,6,6]"),
              testing::Not(HasSubstr("attention")));
}

TEST(RecognizeAttention, LeavesScoresWhoseRowsAreCutAnew) {
  const auto graph = rewritten(recognize_attention, R"(
    %q = input "q" f32[3,6,4]  %k = input "k" f32[3,4,6]  %v = input "v" f32[3,9,5]
    %s = dot %q %k  %t = reshape %s [3,4,9]  %p = softmax %t [2]  %y = dot %p %v  return %y)");
  EXPECT_EQ(operations(*graph), "dot softmax dot");
}

TEST(RecognizeAttention, SeparatesHeadsFromTheBatch) {
  const auto graph = rewritten(recognize_attention, R"(size b 1 2 5
    %x = input "x" f32[b,5,3,4]  %m = input "m" f32[b*3,1,5]  %h = transpose %x [0,2,1,3]  %q = reshape %h [b*3,5,4]
    %k = transpose %q [0,2,1]  %s = dot %q %k  %t = add %s %m  %p = softmax %t [2]  %y = dot %p %q  return %y)");
  EXPECT_EQ(view_base(graph->outputs()[0].value).size(1), 3);
}

TEST(RecognizeAttention, MakesNoBatchOfOneSequencesGroups) {
  const auto graph = rewritten(recognize_attention, R"(
    %q = input "q" f32[1,6,5,4]  %k = input "k" f32[1,2,1,7,4]  %b = broadcast %k [1,2,3,7,4]  %r = reshape %b [1,6,7,4]
    %t = transpose %r [0,1,3,2]  %s = dot %q %t  %p = softmax %s [3]  %y = dot %p %r  return %y)");
  EXPECT_EQ(view_base(graph->outputs()[0].value).operand(1).shape(), (Dims{1, 2, 7, 4}));
}

TEST(RecognizeAttention, ReadsRepeatedHeadsInPlace) {
  const auto graph = rewritten(recognize_attention, R"(
    %q = input "q" f32[2,6,5,4]  %k = input "k" f32[2,2,1,7,4]  %b = broadcast %k [2,2,3,7,4]  %r = reshape %b [2,6,7,4]
    %t = transpose %r [0,1,3,2]  %s = dot %q %t  %p = softmax %s [3]  %y = dot %p %r  return %y)");
  const Value attention = view_base(graph->outputs()[0].value);
  EXPECT_EQ(attention.operand(1).shape(), (Dims{2, 2, 7, 4}));
  EXPECT_TRUE(strides_of(attention.operand(2)).has_value());
}

TEST(RecognizeAttention, KeepsAPaddingMaskSmall) {
  for (const char* masking :
       {"%b = select %m %zero %low  %e = broadcast %b [2,3,n,n]  %t = add %e %s",
        "%t = select %m %s %none"}) {
    EXPECT_THAT(attention_in(masking),
                testing::ContainsRegex("%6 = select %3 .*\n%7 = attention %0 %1 %2 %6 0.25 false"));
  }
}

TEST(RecognizeAttention, MakesACausalMaskAFlag) {
  EXPECT_THAT(attention_in("%b = select %before %zero %low  %t = add %s %b"),
              HasSubstr("= attention %0 %1 %2 0.25 true"));
  EXPECT_THAT(attention_in("%after = less %row %column  %t = select %after %none %s"),
              HasSubstr("= attention %0 %1 %2 0.25 true"));
  EXPECT_THAT(attention_in("%both = bit_and %before %m  %t = select %both %s %none"),
              HasSubstr(" 0.25 true"));
  // A row that the padding hides throughout is an average over all keys, future ones too.
  EXPECT_THAT(attention_in("%both = bit_and %before %m  %t = select %both %s %low"),
              HasSubstr(" 0.25 false"));
  EXPECT_THAT(attention_in("%strict = less %column %row  %t = select %strict %s %none"),
              HasSubstr(" 0.25 false"));
}

TEST(RecognizeAttention, SimplifiesTheMaskOfOneThatIsWhole) {
  const auto with_mask = [](const std::string& table) {
    return print(*rewritten(recognize_attention,
                            R"(%q = input "q" f32[1,3,2,4]  %b = constant f32[1,1,2,2] )" + table +
                                "  %y = attention %q %q %q %b 0.5 false  return %y"),
                 {.types = false});
  };
  EXPECT_THAT(with_mask("[0,-inf,0,0]"), HasSubstr("attention %0 %0 %0 0.5 true"));
  EXPECT_THAT(with_mask("[0,0,0,0]"), HasSubstr("attention %0 %0 %0 0.5 false"));
  EXPECT_THAT(with_mask("[0,0,-inf,0]"), HasSubstr("attention %0 %0 %0 %1 0.5 false"));
}

TEST(RecognizeAttention, FindsTheCausalMaskOfAFixedBatch) {
  const auto is_causal = [](const std::string& mask) {
    const std::string text = print(
        *rewritten(recognize_attention, R"(%q = input "q" f32[2,3,2,4]  )" + mask +
                                            "  %y = attention %q %q %q %b 0.5 false  return %y"),
        {.types = false});
    return text.find("attention %0 %0 %0 0.5 true") != std::string::npos;
  };
  EXPECT_TRUE(is_causal("%b = constant f32[2,1,2,2] [0,-inf,0,0,0,-inf,0,0]"));
  EXPECT_FALSE(is_causal("%b = constant f32[2,1,2,2] [0,-inf,0,0,0,0,0,0]"));
}

TEST(RecognizeAttention, FindsACausalMaskInTablesOfPositions) {
  // The mask is too large to be folded.
  const auto is_causal = [](int shift_of_second_rows) {
    constexpr int kLength = 1500;
    const Axes positions = axis_range(0, kLength);
    const Axes shifted = axis_range(shift_of_second_rows, kLength + shift_of_second_rows);
    const std::string graph = format(
        R"(%q = input "q" f32[2,3,{0},4]  %keys = constant i64[2,1,1,{0}] [{1},{1}]
           %rows = constant i64[2,1,{0},1] [{1},{2}]  %seen = less_equal %keys %rows
           %zero = constant f32[] [0]  %none = constant f32[] [-inf]  %b = select %seen %zero %none
           %y = attention %q %q %q %b 0.5 false  return %y)",
        kLength, join(positions, ","), join(shifted, ","));
    return print(*rewritten(recognize_attention, graph)).find(" 0.5 true") != std::string::npos;
  };
  EXPECT_TRUE(is_causal(0));
  EXPECT_FALSE(is_causal(1));
}

TEST(RecognizeAttention, ReportsANearMiss) {
  const LogCapture notes(Severity::info);
  EXPECT_THAT(attention_in("%t = multiply %s %half", "%y %p"),
              testing::Not(HasSubstr("attention")));
  EXPECT_THAT(attention_in("%t = sigmoid %s"), testing::Not(HasSubstr("attention")));
  EXPECT_THAT(notes.text(), testing::AllOf(HasSubstr("its weights are used elsewhere"),
                                           HasSubstr("its scores are not a matmul")));
}

}  // namespace
}  // namespace taut::tests

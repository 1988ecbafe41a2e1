#include "host/rewrites.h"

namespace taut::tests {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Six tokens, which each choose two of four experts.
std::string with_experts_recognized(const std::string& body) {
  return operations(*rewritten(passes::recognize_experts, R"(
    size m 1 6 9
    %x = input "x" f32[m,8]  %logits = input "logits" f32[m,4]  %scores = input "scores" f32[m,2]
    %chosen = top_k %logits 1 2 true  %w = constant f32[4,8,3] ?  %zero = constant f32[] [0] )" +
                                                              body + " return %y"));
}

TEST(RecognizeExperts, MultipliesGatheredWeightsInPlace) {
  const std::string gathered = R"(
    %flat = reshape %chosen [2*m]  %g = gather %w %flat 0
    %r = reshape %x [m,1,8]  %twice = broadcast %r [m,2,8]  %rows = reshape %twice [2*m,1,8] )";
  EXPECT_EQ(with_experts_recognized(gathered + "%y = dot %rows %g"), "top_k grouped_matmul");
  EXPECT_EQ(with_experts_recognized(gathered + R"(%t = transpose %g [0,2,1]
              %columns = reshape %rows [2*m,8,1]  %y = dot %t %columns)"),
            "top_k grouped_matmul");
  // These are not the matrices that were gathered.
  EXPECT_EQ(with_experts_recognized(gathered + R"(%t = reshape %g [2*m,3,8]
              %columns = reshape %rows [2*m,8,1]  %y = dot %t %columns)"),
            "top_k gather dot");
}

/// All the experts' results, weighted by scores that are scattered over `fill`.
std::string weighted_sum(const std::string& fill, const std::string& token_stride = "4",
                         const std::string& join = "multiply") {
  return format(R"(
    %i = iota m  %token = reshape %i [m,1]  %stride = constant i64[] [{}]  %first = multiply %token %stride
    %at = add %first %chosen  %rows = reshape %at [2*m]  %updates = reshape %scores [2*m,1]
    %fill = constant f32[] [{}]  %empty = broadcast %fill [4*m,1]  %spread = scatter %empty %rows %updates copy
    %by_token = reshape %spread [m,4,1]  %weights = transpose %by_token [1,0,2]
    %r = reshape %x [1,m,8]  %all = broadcast %r [4,m,8]  %p = dot %all %w  %b = constant f32[4,1,3] ?
    %biased = add %p %b  %terms = {} %biased %weights  %y = reduce %terms sum [0])",
                token_stride, fill, join);
}

TEST(RecognizeExperts, SkipsTheTermsThatAreZero) {
  const std::string found = with_experts_recognized(weighted_sum("0"));
  EXPECT_THAT(found, HasSubstr("grouped_matmul"));
  EXPECT_THAT(found, Not(testing::ContainsRegex("dot|scatter")));
}

TEST(RecognizeExperts, LeavesSumsToWhichEveryExpertAdds) {
  for (const std::string& body :
       {weighted_sum("0.01"), weighted_sum("0", "3"), weighted_sum("0", "4", "add")})
    EXPECT_THAT(with_experts_recognized(body), Not(HasSubstr("grouped_matmul")));
}

/// A term for each of these experts, which has the function that follows its number.
std::string unrolled_sum(const std::vector<std::pair<int, std::string>>& experts) {
  std::string text = "%y0 = broadcast %zero [m,3] ";
  for (int i = 0; const auto& [number, function] : experts) {
    text += format(R"(
      %e{0} = constant i64[] [{2}]  %is{0} = equal %chosen %e{0}  %own{0} = select %is{0} %scores %zero
      %s{0} = reduce %own{0} sum [1]  %w{0} = constant f32[8,3] ?  %p{0} = dot %x %w{0}  %a{0} = {3} %p{0}
      %t{0} = multiply %a{0} %s{0}  %y{1} = add %y{0} %t{0} )",
                   i, i + 1, number, function);
    ++i;
  }
  return text + format("%y = negate %y{}", experts.size());
}

TEST(RecognizeExperts, JoinsExpertsThatDifferOnlyInTheirWeights) {
  const auto is_joined = [](const std::vector<std::pair<int, std::string>>& experts) {
    return with_experts_recognized(unrolled_sum(experts)).find("dot") == std::string::npos;
  };
  EXPECT_TRUE(is_joined({{0, "tanh"}, {1, "tanh"}, {2, "tanh"}, {3, "tanh"}}));
  EXPECT_FALSE(is_joined({{0, "tanh"}, {1, "tanh"}, {2, "relu"}, {3, "tanh"}}));
  EXPECT_FALSE(is_joined({{0, "tanh"}, {1, "tanh"}, {1, "tanh"}, {3, "tanh"}}));
  EXPECT_FALSE(is_joined({{0, "tanh"}, {1, "tanh"}, {2, "tanh"}}));
}

}  // namespace
}  // namespace taut::tests

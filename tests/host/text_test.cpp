#include "ir/text.h"

#include "passes/fusion/fusion.h"
#include "support/support.h"

namespace taut::tests {
namespace {

TEST(Text, PrintsWhatItRead) {
  const std::string text = R"(size n 0 4 inf
require n%2 "n is \"even\""
%0 = input "a\x0ab" f32[n,3,8,8]
%1 = constant f32[] [-inf]
%2 = pad %0 %1 [0,0,1,1] [0,0,-1,n/2] : f32[n,3,8,n/2+9] from ["/Pad"]
%3 = window_reduce %2 max [2,2] [2,2] [1,1] [0,0] [0,0] : f32[n,3,4,(n+2)/4+4]{0,2,3,1}
%4 = normalize %3 [1,2] 1e-05 false : f32[n,3,4,(n+2)/4+4]
return "y" %4
)";
  EXPECT_EQ(print(*ir::parse(text), {.origins = true}), text);
}

TEST(Text, FusionsSurviveARoundTrip) {
  const auto graph = ir::parse(
      R"(size n 1 2 9  %x = input "x" f32[n,4]  %e = exp %x  %s = reduce %e sum [1]  return "e" %e "s" %s)");
  passes::assign_layouts(*graph, {});
  const passes::FusionGroups groups = passes::partition(*graph);
  const std::string text =
      print(*outline(*graph, groups, choose_storage_types(*graph, groups, {})));
  EXPECT_THAT(
      text, testing::HasSubstr("= fusion %0 [n,4] [[index(0,n),index(1,4)],[index(0,n),0]] "
                               "[-1 f32[n,4] [0,0] false false,-1 f32[n,1] [0,0] false false] {"));
  EXPECT_EQ(print(*ir::parse(text)), text);
}

TEST(Text, ASizeThatMayBeOneMayBeBroadcast) {
  const auto graph =
      ir::parse(R"(size n 1 1 9  %x = input "x" f32[n]  %y = broadcast %x [n+2]  return %y)");
  EXPECT_EQ(to_string(graph->outputs()[0].value.type()), "f32[n+2]");
}

TEST(Text, MistakesAreNamed) {
  const auto refused = [](const char* text, const char* message) {
    EXPECT_THAT([&] { return ir::parse(text); }, fails_with(ErrorCode::invalid_model, message));
  };
  refused("%x = input \"x\" f32[n] return %x", "size n is not declared");
  refused("\n%x = frobnicate return %x", "line 2 of the graph: unknown operation");
  refused("return %x", "used before it is defined");
  refused("%x = input \"x\" f32[2] %y = exp %x : f16[2] return %y",
          "the result is f32[2], not f16[2]");
  refused("%x = input \"x\" f32[2,3] %y = dot %x %x return %y",
          "cannot multiply matrices of shapes [2,3] and [2,3]");
  refused("%x = input \"x\" i32[2] %y = exp %x return %y", "exp is not defined for int32");
  refused("%x = input \"x\" f32[4] %y = slice %x [2] [1] [3] return %y", "does not fit in [4]");
  refused("%c = constant u8[3333333333333333] [3] return %c", "[3333333333333333]");
}

TEST(Verifier, FindsAWrongTypeAndAWrongOrder) {
  const auto graph = ir::parse(R"(%x = input "x" f32[2]  %y = exp %x  %z = log %y  return %z)");
  verify(*graph);
  ir::Node& middle = *graph->nodes()[1];
  middle.results[0].type.shape = {3};
  EXPECT_THAT([&] { verify(*graph); },
              fails_with(ErrorCode::internal, "the type that its operands give it"));
  middle.results[0].type.shape = {2};
  middle.operands[0] = graph->outputs()[0].value;
  EXPECT_THAT([&] { verify(*graph); },
              fails_with(ErrorCode::internal, "defined before it is used"));
}

}  // namespace
}  // namespace taut::tests

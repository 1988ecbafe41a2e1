#include "passes/padding/padding.h"

#include "host/rewrites.h"

namespace taut::tests {
namespace {

using namespace passes;
using testing::HasSubstr;
using testing::Not;

/// Two layers whose result is %h [b,s,8]. Some sequences have holes, and some are hidden whole.
std::string encoder(const std::string& sizes, const std::string& causal = "false") {
  return sizes + R"(
    %x = input "x" f32[b,s,8]  %some = input "some" bool[b,s]  %any = input "any" bool[b,1]
    %zero = constant f32[] [0]  %low = constant f32[] [-3.4028235e38]
    %w = constant f32[8,8] ?  %turn = input "turn" f32[1,1,s,4]
    %m = bit_and %some %any  %m4 = reshape %m [b,1,1,s]  %bias = select %m4 %zero %low
    %m3 = reshape %m [b,s,1]  %f = cast %m3 f32
    %p = dot %x %w  %p4 = reshape %p [b,s,2,4]  %v = transpose %p4 [0,2,1,3]  %q = multiply %v %turn
    %a = attention %q %q %v %bias 0.5 )" +
         causal + R"(
    %a2 = attention %a %q %a %bias 0.5 )" +
         causal + R"(
    %at = transpose %a2 [0,2,1,3]  %rows = reshape %at [b*s,8]  %d = dot %rows %w
    %d3 = reshape %d [b,s,8]  %r = add %d3 %x  %h = normalize %r [2] 1e-05 true )";
}

const std::string kSizes = "size b 1 6 9  size s 2 5 9";

/// The results are checked too.
bool is_packed(const std::string& text) {
  const auto pack = [](Graph& graph) { pack_tokens(graph, [](DataType, double) { return true; }); };
  return operations(*rewritten(pack, text)).find("nonzero") != std::string::npos;
}

TEST(PackTokens, TakesEveryWayToIgnoreThePadding) {
  for (const char* causal : {"false", "true"}) {
    for (const char* ending : {
             "%k = multiply %h %f  %y = reduce %k sum [1]  return %y",
             "%k = select %m3 %h %low  %y = reduce %k max [1]  return %y",
             "%k = select %m3 %zero %h  return %k",
             "%y = slice %h [0,0,0] [1,1,1] [b,1,8]  return %y",
             "%y = slice %h [0,s-1,0] [1,1,1] [b,1,8]  %k = multiply %f %h  return %y %k",
         }) {
      EXPECT_TRUE(is_packed(encoder(kSizes, causal) + ending)) << ending;
    }
  }
}

TEST(PackTokens, TakesAsManySequencesAsPositions) {
  EXPECT_TRUE(is_packed(encoder("size b 1 4 9  size s 2 4 9") + "%k = multiply %h %f  return %k"));
}

TEST(PackTokens, LeavesWhatMayDependOnThePadding) {
  for (const char* ending : {
           "return %h",
           "%y = reduce %h mean [1]  return %y",
           "%k = multiply %h %f  return %k %a",
           "%g = reduce %h sum [2]  %k = multiply %h %g  return %k",
           "%y = slice %h [0,1,0] [1,1,1] [b,s-1,8]  return %y",
       }) {
    EXPECT_FALSE(is_packed(encoder(kSizes) + ending)) << ending;
  }
}

TEST(ZeroPaddedOutputs, LetsTheTokensBePacked) {
  const auto graph = parse_graph(encoder(kSizes) + "return %h");
  zero_padded_outputs(*graph);
  expect_same_results(*parse_graph(encoder(kSizes) + "%y = select %m3 %h %zero  return %y"), *graph,
                      0);
  pack_tokens(*graph, [](DataType, double) { return true; });
  EXPECT_THAT(operations(*graph), HasSubstr("nonzero"));
}

TEST(ZeroPaddedOutputs, TakesAMaskThatIsTooMildToSkipBy) {
  std::string mild = encoder(kSizes);
  const std::string lowest = "-3.4028235e38";
  mild.replace(mild.find(lowest), lowest.size(), "-10000");
  const auto graph = parse_graph(mild + "return %h");
  zero_padded_outputs(*graph);
  pack_tokens(*graph, [](DataType, double) { return true; });
  expect_same_results(*parse_graph(mild + "%y = select %m3 %h %zero  return %y"), *graph, 1e-5);
}

TEST(ZeroPaddedOutputs, WarnsIfThereAreNone) {
  const LogCapture warnings(Severity::warning);
  const auto graph = parse_graph(R"(%x = input "x" f32[2,3]  %y = relu %x  return %y)");
  zero_padded_outputs(*graph);
  EXPECT_THAT(operations(*graph), Not(HasSubstr("select")));
  EXPECT_THAT(warnings.text(), HasSubstr("no padded outputs are zeroed"));
}

}  // namespace
}  // namespace taut::tests

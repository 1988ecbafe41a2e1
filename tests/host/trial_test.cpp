#include "builder/tuning/trial.h"

#include "passes/fusion/fusion.h"
#include "passes/precision/ranges.h"
#include "support/support.h"

namespace taut::tests {
namespace {

TEST(Trial, GivesOnlyARecurrenceSmallWeights) {
  const auto graph = parse_graph(R"(
    %x = input "x" f32[9,2,256]  %h = input "h" f32[2,256]  %w = constant f32[256,256] ?
    %y = rnn %x %w %h "rnn" "forward" ["tanh"] [0] [0] false false  return %y)");
  const passes::FusionGroups groups = passes::partition(*graph);
  const auto fused = outline(*graph, groups, choose_storage_types(*graph, groups, std::nullopt));
  const auto& fusion = *fused->outputs()[0].value.as<ir::op::Fusion>();
  ASSERT_EQ(length(fusion.region->inputs()), 3);
  for (int position = 0; const ir::Value input : fusion.region->inputs()) {
    const float largest = passes::largest_magnitude(builder::trial_operand(fusion, position++));
    EXPECT_NEAR(largest, input.size(0) == 256 ? 1.0 / 32 : 1, 0.01);
  }
}

}  // namespace
}  // namespace taut::tests

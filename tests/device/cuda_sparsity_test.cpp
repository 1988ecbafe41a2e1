#include "builder/tuning/sparsity.h"

#include "builder/pipeline.h"
#include "builder/tuning/tuner.h"
#include "ir/match.h"
#include "ir/text.h"
#include "support/support.h"

namespace taut::tests {
namespace {

/// Of a matmul by 8x2 weights whose first column is given, as a GPU's builder sees it.
std::string key_with(const std::string& kind, const std::vector<float>& column) {
  std::vector<float> values;
  for (const float x : column) values.insert(values.end(), {x, 0});
  const auto graph = ir::parse(
      format(R"(%x = input "x" f16[5,8]  %w = {} f16[8,2] #0  %y = dot %x %w  return "y" %y)",
             kind),
      {Tensor({8, 2}, values).cast(DataType::float16)});
  const auto target = builder::open_target({.architecture = "sm_90", .precision = Precision::fp16});
  const auto fused = specialize(*graph, *target, Precision::fp16);
  std::string keys;
  for (const auto& node : fused->nodes()) {
    if (ir::is_any<ir::op::Fusion>(node->result()))
      keys += builder::key_of(builder::make_problem(*node, {}));
  }
  return keys;
}

TEST(Sparsity, NeedsAtMostTwoNonzerosInEveryFour) {
  using testing::HasSubstr;
  EXPECT_THAT(key_with("constant", {0, -0.0F, 1, 2, 3, 0, 0, 0}), HasSubstr(" 2:4"));
  EXPECT_THAT(key_with("constant", {0, 0, 0, 0, 3, 1e-7F, 0, 4}), Not(HasSubstr(" 2:4")));
}

TEST(Sparsity, IsNotAssumedOfWeightsThatARefitMayReplace) {
  EXPECT_THAT(key_with("weight", {0, 0, 1, 2, 3, 0, 0, 0}), Not(testing::HasSubstr(" 2:4")));
}

}  // namespace
}  // namespace taut::tests

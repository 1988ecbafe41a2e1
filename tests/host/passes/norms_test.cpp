// Norms whose work moves into the matmuls around them.
#include "base/tensor.h"
#include "host/rewrites.h"
#include "ir/fusion.h"
#include "passes/fusion/fusion.h"

namespace taut::tests {
namespace {

using namespace passes;

const std::string kNorm = R"(
  %i = input "i" f32[3,20,8]  %e = constant f32[8,32] ?  %x = dot %i %e
  %g = constant f32[1,1,32] ?  %s = constant f32[1,1,32] ?  %n = normalize %x [2] 1e-05 true
  %p = multiply %n %g  %a = add %p %s  )";
const std::string kLayer = R"(%w = constant f32[32,16] ?  %b = constant f32[1,1,16] ?
  %d = dot %a %w  %y = add %d %b  )";
const std::string kResidual =
    R"(%r = relu %y  %v = constant f32[16,32] ?  %c = constant f32[1,1,32] ?
  %o = dot %r %v  %t = add %o %c  %z = add %t %a  return %z)";

std::string folded(const std::string& text) {
  return operations(*rewritten(fold_norm_weights, text, 1e-4));
}

TEST(FoldNormWeights, MovesTheScaleAndTheShiftIntoTheMatmul) {
  EXPECT_EQ(folded(kNorm + kLayer + "return %y"), "dot normalize dot add");
  EXPECT_EQ(folded(kNorm + "%w = constant f32[32,16] ?  %y = dot %a %w  return %y"),
            "dot normalize dot add");
}

TEST(FoldNormWeights, JoinsAResidualsShiftWithTheBiasBesideIt) {
  EXPECT_EQ(folded(kNorm + kLayer + kResidual), "dot normalize multiply dot add relu dot add add");
}

TEST(FoldNormWeights, LeavesANormThatIsNeededWhole) {
  EXPECT_EQ(folded(kNorm + kLayer + "return %y %a"), "dot normalize multiply add dot add");
}

TEST(FoldNormWeights, LeavesSparseAndSharedWeights) {
  EXPECT_EQ(folded(kNorm + "%w = constant f32[32,16] ?2:4  %y = dot %a %w  return %y"),
            "dot normalize multiply add dot");
  EXPECT_EQ(folded(kNorm + kLayer + "%z = dot %x %w  return %y %z"),
            "dot normalize multiply add dot add dot");
}

/// In float16, as a GPU that defers norms fuses it.
std::unique_ptr<Graph> fused(const std::string& text, bool folds = true, bool defers = true) {
  const auto graph = parse_graph(text);
  simplify(*graph);
  if (folds) fold_norm_weights(*graph);
  narrow_contractions(*graph, DataType::float16);
  assign_layouts(*graph, {});
  const FusionGroups groups = partition(*graph, find_residual_affines(*graph));
  StorageTypes storage = choose_storage_types(*graph, groups, DataType::float16);
  if (defers) defer_norms(*graph, groups, storage);
  return outline(*graph, groups, storage);
}

/// For each norm that is deferred: how many numbers it stores for a row.
std::vector<int> statistics(const Graph& graph) {
  std::vector<int> counts;
  for (const auto& node : graph.nodes()) {
    const auto* fusion = std::get_if<op::Fusion>(&node->op);
    if (fusion != nullptr && ir::deferred_rows_of(*fusion)) counts.push_back(length(node->results));
  }
  return counts;
}

TEST(DeferNorms, StoresAScaleAndForAResidualAShift) {
  const std::string layer = kNorm + kLayer;
  for (const auto& [text, count] : {std::pair{layer + "return %y", 1}, {layer + kResidual, 2}}) {
    const auto graph = fused(text);
    EXPECT_EQ(statistics(*graph), std::vector{count});
    expect_same_results(*parse_graph(text), *graph, 5e-3);
  }
}

TEST(DeferNorms, NeedsCenteredWeightsOnlyForALayerNorm) {
  const auto text = [](const char* centered) {
    return format(R"(%i = input "i" f32[20,8]  %e = constant f32[8,32] ?  %x = dot %i %e
      %n = normalize %x [1] 1e-05 {}  %w = constant f32[32,16] ?  %y = dot %n %w  return %y)",
                  centered);
  };
  EXPECT_EQ(statistics(*fused(text("true"), false)), std::vector<int>());
  EXPECT_EQ(statistics(*fused(text("false"), false)), std::vector{1});
}

TEST(DeferNorms, LosesLittleMoreToALargeMeanThanStoringTheRowDoes) {
  const std::string text = R"(%i = input "i" f32[64,8]  %e = constant f32[8,256] ?  %d = dot %i %e
    %far = constant f32[] [50]  %x = add %d %far  %n = normalize %x [1] 1e-05 true
    %w = constant f32[256,64] ?  %y = dot %n %w  return %y)";
  const std::vector<Tensor> inputs{random_tensor(DataType::float32, {64, 8}, 1)};
  const std::vector<double> wanted = to_reals(reference::evaluate(*parse_graph(text), inputs)[0]);
  const auto squared_error = [&](bool defers) {
    const auto graph = fused(text, true, defers);
    EXPECT_EQ(statistics(*graph).size(), defers ? 1 : 0);
    double sum = 0;
    for (int i = 0; const double x : to_reals(reference::evaluate(*graph, inputs)[0]))
      sum += (x - wanted[i]) * (x - wanted[i]), ++i;
    return sum;
  };
  EXPECT_LT(squared_error(true), 4 * squared_error(false));
}

}  // namespace
}  // namespace taut::tests

#include "passes/fusion/fusion.h"

#include "builder/tuning/tuner.h"
#include "host/rewrites.h"

namespace taut::tests {
namespace {

using namespace passes;
using testing::Contains;
using testing::ElementsAre;
using testing::StartsWith;

constexpr DataType kHalf = DataType::float16;

/// As the pipeline hands it to fusion.
std::unique_ptr<Graph> prepared(const std::string& text, std::optional<DataType> half = {}) {
  auto graph = parse_graph(text);
  if (half) narrow_contractions(*graph, *half);
  assign_layouts(*graph, {});
  return graph;
}

std::string name_of(Value value) { return std::string(ir::name(value.node().op)); }

/// The members of each group, and where its parts start.
std::vector<std::string> groups(const std::string& text) {
  const auto graph = prepared(text);
  return transformed(partition(*graph).groups, [](const FusionGroup& group) {
    std::string line = join(transformed(group.members, name_of), " ");
    for (const Part& part : group.parts) line += format(", part at {}", part.starts);
    return line;
  });
}

TEST(Partition, AResidualJoinsTheLaterConvolution) {
  EXPECT_THAT(groups(R"(%x = input "x" f32[2,8,5,5]  %w = constant f32[8,8,1,1] ?
    %a = conv %x %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %r = relu %a  %b = conv %r %w [1,1] [1,1] [1,1] [0,0] [0,0] 1
    %s = add %r %b  %t = transpose %s [0,2,3,1]  %y = softmax %t [3]  return %y)"),
              ElementsAre("copy", "conv relu", "conv add", "softmax copy"));
}

TEST(Partition, ANormComputesOneNodeThatReadsElsewhereInItsRow) {
  const std::string norm = R"(%x = input "x" f32[8,8]  %n = normalize %x [1] 0 false )";
  const std::string rotation = R"(%a = slice %n [0,0] [1,1] [8,4]  %b = slice %n [0,4] [1,1] [8,4]
    %m = negate %b  %r = concat %m %a 1  %y = add %n %r )";
  EXPECT_THAT(groups(norm + rotation + "return %y"), ElementsAre("normalize add copy"));
  EXPECT_THAT(
      groups(norm + rotation + "%f = slice %y [0,7] [1,-1] [8,8]  %z = add %y %f  return %z"),
      ElementsAre("normalize add", "copy"));
  for (const char* other_rows : {"%f = slice %n [7,0] [-1,1] [8,8]", "%f = transpose %n [1,0]"}) {
    EXPECT_THAT(groups(norm + other_rows + " %y = add %n %f  return %y"),
                ElementsAre("normalize", "copy"));
  }
}

TEST(Partition, AnEpilogueGoesOnPastTheCropOfAShuffleWhereStoresCanBeDropped) {
  const auto graph = prepared(R"(%x = input "x" f32[1,8,5,5]  %w = constant f32[32,8,2,2] ?
    %c = conv %x %w [2,2] [1,1] [1,1] [1,1] [1,1] 1  %a = reshape %c [1,2,2,8,6,6]
    %t = transpose %a [0,3,4,1,5,2]  %s = reshape %t [1,8,12,12]
    %k = slice %s [0,0,1,1] [1,1,1,1] [1,8,10,10]  %y = relu %k  return %y)");
  const auto last_members = [&](bool crops_stores) {
    return transformed(partition(*graph, {}, crops_stores).groups.back().members, name_of);
  };
  EXPECT_THAT(last_members(true), ElementsAre("conv", "relu", "copy"));
  EXPECT_THAT(last_members(false), ElementsAre("copy"));
}

TEST(Partition, BranchesStoreTheirConcatenationThemselves) {
  EXPECT_THAT(groups(R"(%x = input "x" f32[9,8]
    %w = constant f32[8,16] ?  %v = constant f32[16,8] ?  %u = constant f32[24,8] ?
    %a = dot %x %w  %b = dot %a %v  %j = concat %a %b 1  %y = dot %j %u  return %y)"),
              ElementsAre("dot, part at [0,0]", "dot, part at [0,16]", "concat", "dot copy"));
}

TEST(Partition, TheOtherPartsOfAConcatenationShareAKernel) {
  EXPECT_THAT(
      groups(R"(%x = input "x" f32[9,8]  %i = input "i" i64[9]  %t = constant f32[5,16] ?
    %w = constant f32[8,24] ?  %u = constant f32[56,8] ?  %s = input "s" f32[9,16]
    %a = dot %x %w  %g = gather %t %i 0  %j = concat %g %a %s 1  %y = dot %j %u  return %y)"),
      ElementsAre("dot, part at [0,16]", ", part at [0,0], part at [0,40]", "concat", "dot copy"));
}

/// The members of each group that is left, and their indices.
std::vector<std::string> merged_groups(const std::string& text) {
  const auto graph = prepared(text);
  FusionGroups merged = partition(*graph);
  merge_siblings(merged);
  std::erase_if(merged.groups, [](const FusionGroup& group) { return group.members.empty(); });
  return transformed(merged.groups, [&](const FusionGroup& group) {
    const auto described = [&](Value x) {
      return format("{}{}", name_of(x), merged.members.at(x).index);
    };
    return join(transformed(group.members, described), " ");
  });
}

TEST(MergeSiblings, FewerHeadsRepeatTheirWork) {
  EXPECT_THAT(merged_groups(R"(%k = input "k" f32[2,16]  %q = input "q" f32[8,16]
    %a = exp %k  %b = tanh %q  return %a %b)"),
              ElementsAre("copy[index(0,8),index(1,16)] copy[index(0,8)/4,index(1,16)]"));
}

TEST(MergeSiblings, LeavesDependentLargeAndUnlikeGroups) {
  for (const char* rest :
       {R"(%x = input "x" f32[8,16]  %a = exp %x  %r = slice %a [7,0] [-1,1] [8,16]
                              %b = add %a %r)",
        R"(%x = input "x" f32[8,16]  %y = input "y" f32[3,16]  %a = exp %x  %b = tanh %y)",
        R"(%x = input "x" f32[800,160]  %a = exp %x  %b = tanh %x)"})
    EXPECT_EQ(merged_groups(format("{} return %b %a", rest)).size(), 2) << rest;
}

/// The groups of an attention whose bias is made from a term for each row and one for each column.
std::vector<std::string> groups_around_bias(const std::string& bias, const std::string& outputs) {
  const auto graph = prepared(format(R"(%q = input "q" f32[1,2,16,8]
    %r = input "r" f32[1,2,16,1]  %c = input "c" f32[1,2,1,16]  %s = add %r %c  {}
    %y = attention %q %q %q %b 0.5 false  return {})",
                                     bias, outputs));
  return transformed(
      partition(*graph, find_score_regions(*graph)).groups,
      [](const FusionGroup& group) { return join(transformed(group.members, name_of), " "); });
}

TEST(FindScoreRegions, StoresABiasOnlyIfItIsCostlyOrReadElsewhere) {
  EXPECT_THAT(groups_around_bias("%b = negate %s", "%y"), ElementsAre("attention copy"));
  EXPECT_EQ(length(groups_around_bias("%b = tanh %s", "%y")), 2);
  EXPECT_EQ(length(groups_around_bias("%b = negate %s", "%y %b")), 2);
}

TEST(FindScoreRegions, DoesNotStoreAMaskForItsVisibleKeys) {
  const auto graph = prepared(R"(%q = input "q" f32[2,8,512,8]
    %r = input "r" bool[2,1,512,1]  %c = input "c" bool[2,1,1,512]  %both = bit_and %r %c
    %zero = constant f32[] [0]  %none = constant f32[] [-inf]  %b = select %both %zero %none
    %y = attention %q %q %q %b 0.5 false  return %y)");
  find_visible_keys(*graph);
  const Value attention = graph->outputs()[0].value.operand();
  ASSERT_EQ(length(attention.node().operands), op::Attention::kHasHoles + 1);
  EXPECT_TRUE(find_score_regions(*graph).contains(attention.operand(op::Attention::kBias)));
}

TEST(FindScoreRegions, StoresACostlyBiasThatLayersShareWithoutItsMask) {
  const std::string bias = R"(%t = negate %s  %u = abs %t  %v = multiply %u %s  %w = min %v %t
    %x = max %w %u  %m = input "m" f32[1,1,1,16]  %b = add %x %m )";
  EXPECT_THAT(groups_around_bias(bias, "%y"), ElementsAre("attention copy"));
  EXPECT_THAT(groups_around_bias(bias + "%z = attention %q %q %q %b 1 false", "%y %z"),
              ElementsAre("add negate abs multiply min max", "attention copy", "attention copy"));
}

TEST(Partition, ASumComputesItsOwnSquaresAfterAContraction) {
  EXPECT_THAT(groups(R"(%x = input "x" f32[8,8]  %d = dot %x %x  %s = multiply %d %d
                        %y = reduce %s sum [0]  return %y)"),
              ElementsAre("dot", StartsWith("reduce")));
}

TEST(Partition, AWidenedInputIsStoredOnlyForAContraction) {
  const std::string widened = R"(%h = input "h" f16[4,4]  %x = cast %h f32 )";
  EXPECT_THAT(groups(widened + "%a = softmax %x [0]  %b = softmax %x [1]  return %a %b"),
              ElementsAre("softmax copy", "softmax copy"));
  EXPECT_THAT(groups(widened + "%y = dot %x %x  return %y"), ElementsAre("cast", "dot copy"));
}

TEST(Partition, EmbeddingsAreComputedInsideTheirNorm) {
  EXPECT_THAT(groups(R"(%i = input "i" i64[2,7]  %j = input "j" i64[1,7]  %t = constant f32[9,16] ?
    %a = gather %t %i 0  %b = gather %t %j 0  %s = add %a %b  %y = normalize %s [2] 0 false  return %y %s)"),
              ElementsAre("add normalize copy copy"));
}

TEST(Partition, AValueIsNotFusedWithItsOwnTranspose) {
  EXPECT_THAT(groups(R"(%x = input "x" f32[4,4]
    %d = dot %x %x  %t = transpose %d [1,0]  %y = add %d %t  return %y)"),
              ElementsAre("dot", "copy"));
}

TEST(Partition, AnEpilogueMayReadInputsAndWriteOutputs) {
  EXPECT_THAT(groups(R"(%x = input "x" f32[4,4]  %d = dot %x %x  %y = add %d %x  return %y)"),
              ElementsAre("dot add copy"));
}

TEST(Partition, ALongChainIsCutIntoBoundedGroups) {
  std::string text = R"(%v0 = input "x" f32[4] )";
  for (int i = 0; i < 20000; ++i) text += format("%v{} = tanh %v{} ", i + 1, i);
  EXPECT_THAT(groups(text + "return %v20000").size(),
              testing::AllOf(testing::Gt(50U), testing::Lt(100U)));
}

/// Each computed value that is stored or checked, such as "dot float16 checked".
std::vector<std::string> stored(const std::string& text, DataType half = kHalf) {
  const auto graph = prepared(text, half);
  const StorageTypes storage = choose_storage_types(*graph, partition(*graph), half);
  std::vector<std::string> lines;
  for (const auto& node : graph->nodes()) {
    const Value value = node->result();
    if (node->operands.empty() || !storage.types.contains(value)) continue;
    const bool is_checked =
        storage.checks.contains(storage.narrowing_casts.contains(value) ? value.operand() : value);
    lines.push_back(format("{} {}{}", name_of(value), short_name(storage.types.at(value)),
                           is_checked ? " checked" : ""));
  }
  return lines;
}

TEST(ChooseStorageTypes, NarrowsAllButOutputsAndChecksWhatHasNoBound) {
  const std::string text = R"(%x = input "x" f32[4,8]  %w = constant f32[8,8] ?
    %a = dot %x %w  %n = normalize %a [1] 0 false  %b = dot %n %w  %y = add %b %a  return %y)";
  EXPECT_THAT(stored(text),
              ElementsAre("cast f16 checked", "dot f16 checked", "cast f16", "copy f32"));
  EXPECT_THAT(stored(text, DataType::bfloat16),
              ElementsAre("cast bf16", "dot bf16", "cast bf16", "copy f32"));
}

TEST(ChooseStorageTypes, KeepsMasksAndAnglesInFloat32) {
  const std::string start = R"(%x = input "x" f32[4,8]  %w = constant f32[8,8] ?  %d = dot %x %w )";
  EXPECT_THAT(stored(start + R"(%low = constant f32[] [-1e30]  %m = multiply %d %low
    %y = softmax %m [1]  return %y)"),
              Contains("multiply f32"));
  EXPECT_THAT(stored(start + "%m = reduce %d mean [1]  %y = sin %m  return %y"),
              Contains("dot f32"));
}

/// The names of the values that are checked where they are rounded, and how many norms check.
std::pair<std::string, int> checks_after_moving(const std::string& between) {
  const auto graph =
      prepared(R"(%x = input "x" f32[4,8]  %w = constant f32[8,8] ?
    %h = softmax %x [1]  %d = dot %h %w  )" +
                   between + " %n = normalize %s [1] 0 true  %y = dot %n %w  return %y",
               kHalf);
  const FusionGroups parts = partition(*graph);
  StorageTypes storage = choose_storage_types(*graph, parts, kHalf);
  move_checks_to_norms(parts, storage);
  expect_same_results(*graph, *outline(*graph, parts, storage), 3e-3);
  const auto name = [](const auto& entry) { return name_of(entry.first); };
  return {join(transformed(storage.checks, name), " "), length(storage.checking_norms)};
}

TEST(MoveChecksToNorms, MovesOnlyPastAdditions) {
  EXPECT_EQ(checks_after_moving("%s = add %d %h"), std::pair(std::string(), 1));
  EXPECT_EQ(checks_after_moving("%s = relu %d"), std::pair(std::string("relu"), 0));
}

/// Also checks that the results stand.
std::unique_ptr<Graph> outlined(const std::string& text, std::optional<DataType> half = {}) {
  const auto graph = prepared(text, half);
  const FusionGroups parts = partition(*graph);
  auto fused = outline(*graph, parts, choose_storage_types(*graph, parts, half));
  verify(*fused);
  expect_same_results(*graph, *fused, half ? 3e-3 : 0);
  return fused;
}

void expect_outline(const std::string& before, const std::string& after,
                    std::optional<DataType> half = {}) {
  EXPECT_EQ(print(*outlined(before, half)), print(*parse_graph(after)));
}

TEST(Outline, GivesThePartsOfAConcatenationOneBuffer) {
  expect_outline(R"(%x = input "x" f32[1,2]  %w = input "w" f32[2,2]  %v = input "v" f32[4,1]
    %a = dot %x %w  %b = dot %a %w  %j = concat %a %b 1  %y = dot %j %v  return %y)",
                 R"(%x = input "x" f32[1,2]  %w = input "w" f32[2,2]  %v = input "v" f32[4,1]
    %empty = allocate f32[1,4]
    %a %half = fusion %x %w %empty [1,2] [[0,index(1,2)],[0,index(1,2)]]
      [-1 f32[1,2] [0,0] false false, 2 f32[1,4] [0,0] false false] {
      %0 = input "" f32[1,2]  %1 = input "" f32[2,2]  %2 = dot %0 %1  return %2 %2 }
    %j = fusion %a %w %half [1,2] [[0,index(1,2)]] [2 f32[1,4] [0,2] false false] {
      %0 = input "" f32[1,2]  %1 = input "" f32[2,2]  %2 = dot %0 %1  return %2 }
    %y = fusion %j %v [1,1] [[0,0]] [-1 f32[1,1] [0,0] false false] {
      %0 = input "" f32[1,4]  %1 = input "" f32[4,1]  %2 = dot %0 %1  %3 = copy %2  return %3 }
    return %y)");
}

TEST(Outline, GivesLayersOneKeyWhateverKeepsThemInFloat32) {
  for (const char* body : {"%e = exp %x  %k = keep_wide %e", "%k = top_k %x 1 2 true keep_wide"}) {
    const auto key_for = [&](const std::string& reason) {
      const auto fused =
          outlined(format(R"(%x = input "x" f32[2,8]  {} "{}"  return %k)", body, reason));
      std::string keys;
      for (const auto& node : fused->nodes()) {
        if (std::holds_alternative<op::Fusion>(node->op))
          keys += builder::key_of(builder::make_problem(*node, {}));
      }
      return keys;
    };
    EXPECT_THAT(key_for("it can reach 2.5e+05"), testing::HasSubstr("keep_wide"));
    EXPECT_EQ(key_for("it can reach 2.5e+05"), key_for("it can reach 5.0e+05"));
  }
}

TEST(Outline, StoresTwoPartsOfOneBufferFromOneKernel) {
  const auto fused =
      outlined(R"(%x = input "x" f32[3,8]  %w = constant f32[8,2] ?  %v = constant f32[4,4] ?
    %a = dot %x %w  %r = relu %a  %j = concat %r %a 1  %y = dot %j %v  return %y)");
  const auto* first = fused->outputs()[0].value.operand().as<op::Fusion>();
  ASSERT_NE(first, nullptr);
  EXPECT_THAT(transformed(first->destinations,
                          [](const op::Destination& to) {
                            return format("{} of operand {}", to.starts, to.buffer);
                          }),
              ElementsAre("[0,0] of operand 2", "[0,2] of operand 2"));
}

TEST(Outline, UpdatesAStateInPlace) {
  const std::string inputs = R"(%cache = input "cache" f32[5,4]  %x = input "x" f32[1,4] )";
  expect_outline(inputs + "%p = place %cache %x [3,0] false  return %p", inputs + R"(
    %p = fusion %x %cache [1,4] [[0,index(1,4)]] [1 f32[5,4] [3,0] false false] {
      %0 = input "" f32[1,4]  return %0 }
    return %p)");
}

TEST(Outline, RoundsOnceForAStoreAndAContraction) {
  expect_outline(R"(%x = input "x" f32[1,8]  %w = constant f32[8,8] ?
    %r = relu %x  %d = dot %r %w  %y = add %d %r  return %y)",
                 R"(%x = input "x" f32[1,8]
    %r = fusion %x [1,8] [[0,index(1,8)]] [-1 f16[1,8] [0,0] false false] {
      %0 = input "" f32[1,8]  %1 = relu %0  %2 = check_overflow %1 true false  %3 = cast %2 f16  return %3 }
    %w = constant f16[8,8] ?
    %y = fusion %r %w [1,8] [[0,index(1,8)]] [-1 f32[1,8] [0,0] true false] {
      %0 = input "" f16[1,8]  %1 = input "" f16[8,8]
      %2 = dot %0 %1  %3 = cast %0 f32  %4 = add %2 %3  %5 = copy %4  return %5 }
    return %y)",
                 kHalf);
}

}  // namespace
}  // namespace taut::tests

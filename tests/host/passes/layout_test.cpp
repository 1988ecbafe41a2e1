#include "base/tensor.h"
#include "host/rewrites.h"
#include "ir/index_arithmetic.h"

namespace taut::tests {
namespace {

using namespace passes;

TEST(AlignContractions, TurnsStridesIntoChannels) {
  const auto graph =
      rewritten(align_contractions,
                R"(size h 7 13 20  %x = input "x" f32[2,3,h,10]  %w = constant f32[4,3,8,6] ?
    %y = conv %x %w [8,6] [2,3] [1,1] [3,0] [3,1] 1  return %y)");
  EXPECT_THAT(print(*graph),
              testing::AllOf(testing::HasSubstr("constant f32[4,24,4,2]"),
                             testing::HasSubstr(" [4,2] [1,1] [1,1] [0,0] [0,0] 1")));
}

TEST(AlignContractions, LeavesAStemToItsKernel) {
  const auto with_filters = [](int filters) {
    return operations(*rewritten(align_contractions, format(R"(%x = input "x" f16[8,3,64,64]
      %w = constant f16[{},3,3,3] ?  %y = conv %x %w [3,3] [2,2] [1,1] [1,1] [1,1] 1  return %y)",
                                                            filters)));
  };
  EXPECT_EQ(with_filters(32), "conv");
  EXPECT_THAT(with_filters(256), testing::EndsWith("pad conv"));
}

TEST(AlignContractions, PadsTheHeadsOfAttention) {
  const auto graph = rewritten(align_contractions, R"(size n 1 2 4096
    %q = input "q" f32[n,2,40,5]  %k = input "k" f32[n,1,30,5]  %v = input "v" f32[n,1,30,12]
    %y = attention %q %k %v 0.5 false  return %y)");
  EXPECT_EQ(operations(*graph), "pad pad pad attention");
  EXPECT_EQ(view_base(graph->outputs()[0].value).size(3), 16);
}

TEST(AlignContractions, MergesSmallGroupsAndPadsK) {
  const auto graph = rewritten(align_contractions, R"(
    %i = input "i" f16[1,8,5,4]  %v = constant f16[48,8,1,1] ?
    %c = conv %i %v [1,1] [1,1] [1,1] [0,0] [0,0] 1  %r = relu %c  %x = cast %r f16
    %w = constant f16[96,4,3,3] ?  %y = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 12
    %a = input "a" f16[210,101]  %b = constant f16[101,200] ?  %z = dot %a %b  return %y %z)");
  EXPECT_THAT(print(*graph), testing::AllOf(testing::HasSubstr("constant f16[96,24,3,3]"),
                                            testing::HasSubstr("constant f16[104,200]")));
}

TEST(AlignContractions, SpreadsNoNanBeyondItsWindowOrGroup) {
  for (const std::string text : {R"(%x = input "x" f32[1,3,12,12]  %w = constant f32[4,3,7,4] ?
           %y = conv %x %w [7,4] [2,2] [1,1] [3,0] [3,0] 1  return %y)",
                                 R"(%x = input "x" f16[1,16,12,12]  %w = constant f16[16,4,1,1] ?
           %y = conv %x %w [1,1] [1,1] [1,1] [0,0] [0,0] 4  return %y)"}) {
    const auto graph = rewritten(align_contractions, text);
    const Value input = graph->inputs()[0];
    Tensor x = random_tensor(DataType::float32, evaluate(input.shape(), {}), 1);
    x.values<float>()[6 * 12 + 6] = std::numeric_limits<float>::quiet_NaN();
    x = x.cast(input.element());
    EXPECT_TRUE(is_close(reference::evaluate(*graph, {x})[0],
                         reference::evaluate(*parse_graph(text), {x})[0], 1e-5));
  }
}

TEST(AlignContractions, PutsAShuffledPixelsFiltersSideBySide) {
  const std::string shuffle = R"(
    %x = input "x" f32[2,8,3,5]  %w = constant f32[48,8,1,1] ?  %b = constant f32[1,48,1,1] ?
    %c = conv %x %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %s = add %c %b  %g = sigmoid %s  %a = multiply %s %g
    %r = reshape %a [2,8,2,3,3,5]  %t = transpose %r [0,1,4,2,5,3]  %y = reshape %t [2,8,6,15]  return %y)";
  EXPECT_THAT(print(*rewritten(align_contractions, shuffle)), testing::HasSubstr("[2,2,3,8,3,5]"));
  EXPECT_EQ(operations(*rewritten(align_contractions, shuffle + " %s")),
            "conv add sigmoid multiply");
}

TEST(AlignContractions, CarriesSpareChannelsThroughAResidualStream) {
  const std::string stream =
      R"(size h 2 6 9  %x = input "x" f16[2,8,h,4]  %i = constant i64[6] [0,0,1,2,3,3]
    %w = constant f16[18,8,1,1] ?  %v = constant f16[18,18,3,3] ?  %u = constant f16[8,18,1,1] ?
    %b = constant f32[1,18,1,1] ?  %f = constant f16[18,1,3,3] ?
    %c = conv %x %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %s = add %c %b  %h = cast %s f16
    %d = conv %h %v [3,3] [1,1] [1,1] [1,1] [1,1] 1  %r = add %d %s  %m = reduce %r mean [2,3]
    %e = multiply %r %m  %g = gather %e %i 3  %k = cast %g f16
    %p = conv %k %f [3,3] [1,1] [1,1] [1,1] [1,1] 18  %q = cast %p f16
    %y = conv %q %u [1,1] [1,1] [1,1] [0,0] [0,0] 1  return %y)";
  const auto padded = [&](const std::string& other_outputs) {
    return print(*rewritten(align_contractions, stream + other_outputs, 1e-3));
  };
  EXPECT_THAT(padded(""), testing::AllOf(testing::HasSubstr("constant f16[24,24,3,3]"),
                                         testing::HasSubstr("constant f16[8,24,1,1]"),
                                         testing::Not(testing::HasSubstr("[2,18,"))));
  EXPECT_THAT(padded(" %r"), testing::HasSubstr("constant f16[24,24,3,3]"));
  EXPECT_THAT(padded(" %r %s"), testing::HasSubstr("constant f16[18,18,3,3]"));
}

TEST(AlignContractions, LetsAConvolutionComputeTheSpareChannelsOfTheNext) {
  const std::string pair = R"(%x = input "x" f16[1,8,32,32]  %w = constant f16[45,8,1,1] ?
    %b = constant f32[1,45,1,1] ?  %v = constant f16[96,45,1,1] ?
    %c = conv %x %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %s = add %c %b  %h = cast %s f16
    %y = conv %h %v [1,1] [1,1] [1,1] [0,0] [0,0] 1  return %y)";
  const auto graph = rewritten(align_contractions, pair);
  EXPECT_EQ(operations(*graph), "conv add cast conv");
  EXPECT_EQ(graph->outputs()[0].value.operand().size(1), 48);
  EXPECT_EQ(operations(*rewritten(align_contractions, pair + " %s")), "conv add cast pad conv");
}

TEST(AlignContractions, MakesAChannelMultiplierDepthwise) {
  const auto graph = rewritten(align_contractions, R"(%x = input "x" f32[2,4,5,5]
    %w = constant f32[12,1,3,3] ?  %y = conv %x %w [3,3] [2,1] [1,1] [1,1] [1,1] 4  return %y)");
  EXPECT_EQ(graph->outputs()[0].value.as<op::Conv>()->groups, 12);
}

TEST(SeparatePools, SplitsOnlyLargeWindowsThatOverlap) {
  const auto pooled = [](const char* window) {
    return operations(*rewritten(
        separate_pools,
        format(R"(%x = input "x" f32[2,64,32,32]  %y = window_reduce %x max {}  return %y)",
               window)));
  };
  EXPECT_EQ(pooled("[13,11] [1,1] [1,1] [6,4] [6,6]"), "window_reduce window_reduce");
  EXPECT_EQ(pooled("[3,3] [1,1] [1,1] [1,1] [1,1]"), "window_reduce");
  EXPECT_EQ(pooled("[16,16] [16,16] [1,1] [0,0] [0,0]"), "window_reduce");
}

TEST(MoveExcitationToWeights, LeavesAScaleThatWouldOverflowThem) {
  EXPECT_EQ(operations(*rewritten(move_excitation_to_weights, R"(
    %x = input "x" f32[2,8,6,6]  %s = input "s" f32[2,8,1,1]  %w = constant f32[4,8,1,1] ?
    %k = constant f32[] [1e6]  %u = sigmoid %s  %g = multiply %u %k  %t = multiply %g %x
    %y = conv %t %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  return %y)")),
            "sigmoid multiply multiply conv");
}

TEST(MoveExcitationToWeights, ScalesTheSmallerOperandButOnlyByASigmoid) {
  const auto with_scale = [](const std::string& function, int side) {
    return operations(*rewritten(move_excitation_to_weights, format(R"(
      %x = input "x" f32[2,8,{0},{0}]  %s = input "s" f32[2,8,1,1]  %w = constant f32[4,8,1,1] ?
      %g = {1} %s  %t = multiply %g %x  %y = conv %t %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  return %y)",
                                                                    side, function)));
  };
  EXPECT_EQ(with_scale("sigmoid", 6), "sigmoid multiply dot");
  EXPECT_EQ(with_scale("sigmoid", 2), "sigmoid multiply conv");
  EXPECT_EQ(with_scale("exp", 6), "exp multiply conv");
}

TEST(MoveBatchToRows, ReadsARepeatedOperandOnce) {
  // The table repeats as a whole, or each of its matrices does.
  for (const char* repeating : {"%u = reshape %t [1,3,4,7]  %b = broadcast %u [2,3,4,7]",
                                "%u = reshape %t [3,1,4,7]  %b = broadcast %u [3,2,4,7]"}) {
    const auto graph = rewritten(move_batch_to_rows, format(R"(
      %x = input "x" f32[6,5,4]  %t = input "t" f32[3,4,7]  {}  %r = reshape %b [6,4,7]
      %y = dot %x %r  return %y)",
                                                            repeating));
    EXPECT_EQ(view_base(graph->outputs()[0].value).shape(), (Dims{3, 10, 7})) << repeating;
  }
}

/// The shape of the matmul that is left of `x` times 2x6 rows of `t`, in that order of axes.
Dims gathered_product(const char* x, const char* t, const char* order) {
  const auto graph = rewritten(multiply_before_gather, format(R"(
    %x = input "x" f32{}  %t = input "t" f32{}
    %i = constant i64[2,6] [0,2,-1,1,1,0,-3,2,2,0,1,-2]
    %g = gather %t %i 0  %r = transpose %g {}  %y = dot %x %r  return %y)",
                                                              x, t, order));
  for (const auto& node : graph->nodes()) {
    if (ir::is_any<op::Dot>(node->result())) return node->result().shape();
  }
  return {};
}

TEST(MultiplyBeforeGather, MultipliesByEachRowOfASmallTableOnce) {
  EXPECT_EQ(gathered_product("[2,5,4]", "[3,4]", "[0,2,1]"), (Dims{2, 5, 3}));
}

TEST(MultiplyBeforeGather, LeavesALargeTableAndASumOverTheGatheredRows) {
  EXPECT_EQ(gathered_product("[2,5,4]", "[4,4]", "[0,2,1]"), (Dims{2, 5, 6}));
  EXPECT_EQ(gathered_product("[2,5,6]", "[3,6]", "[0,1,2]"), (Dims{2, 5, 6}));
}

/// The results of the contractions, once slices are hoisted.
std::vector<std::string> hoisted_shapes(const std::string& text) {
  const auto graph = rewritten(hoist_slices, text);
  std::vector<std::string> shapes;
  for (const auto& node : graph->nodes()) {
    if (is_contraction(node->result())) shapes.push_back(shape_text(node->result().shape()));
  }
  return shapes;
}

/// A transformer's layer over 2x6 tokens, of which `row` is read.
std::string layer_and_row(int row, bool causal, const char* more_outputs = "") {
  return format(R"(%x = input "x" f32[2,6,8]  %w = constant f32[8,8] ?  %b = input "b" f32[1,2,6,6]
    %p = dot %x %w  %h = reshape %p [2,6,2,4]  %q = transpose %h [0,2,1,3]
    %a = attention %q %q %q %b 0.5 {}  %t = transpose %a [0,2,1,3]  %f = reshape %t [12,8]
    %o = dot %f %w  %g = reshape %o [2,6,8]  %r = add %g %x  %n = normalize %r [2] 1e-05 true
    %m = dot %n %w  %s = add %m %r  %y = slice %s [0,{},0] [1,1,1] [2,1,8]  return %y {})",
                causal, row, more_outputs);
}

TEST(HoistSlices, ComputesOneTokenOfTheLastLayer) {
  using testing::ElementsAre;
  EXPECT_THAT(hoisted_shapes(layer_and_row(2, false)),
              ElementsAre("2x6x8", "2x2x1x4", "2x8", "2x1x8"));
  EXPECT_THAT(hoisted_shapes(layer_and_row(5, true)),
              ElementsAre("2x6x8", "2x2x1x4", "2x8", "2x1x8"));
  // A causal mask is aligned with the last query.
  EXPECT_THAT(hoisted_shapes(layer_and_row(2, true)),
              ElementsAre("2x6x8", "2x2x6x4", "2x8", "2x1x8"));
  EXPECT_THAT(hoisted_shapes(layer_and_row(2, false, "%r")),
              ElementsAre("2x6x8", "2x2x6x4", "12x8", "2x1x8"));
}

TEST(HoistSlices, StopsWhereRowsMixOrUsersDiffer) {
  const std::string start = R"(size n 4 6 9  %x = input "x" f32[n,8]  %w = constant f32[8,8] ?
    %p = dot %x %w )";
  for (const char* rest :
       {"%s = softmax %p [0]  %y = slice %s [0,0] [1,1] [1,8]  return %y",
        "%y = slice %p [0,0] [1,1] [1,8]  %z = slice %p [1,0] [1,1] [1,8]  return %y %z",
        "%r = reshape %p [2*n,4]  %y = slice %r [1,0] [1,1] [1,4]  return %y",
        "%y = slice %p [0,0] [1,1] [n,2]  return %y"})
    EXPECT_THAT(hoisted_shapes(start + rest), testing::ElementsAre("nx8")) << rest;
  EXPECT_THAT(hoisted_shapes(start + "%y = slice %p [n-2,0] [1,1] [2,8]  return %y"),
              testing::ElementsAre("2x8"));
}

/// The operations that are left of a residual block's end, whose shortcut reads `channels`.
std::string merged_shortcut(int channels, int side, int stride) {
  const auto graph = parse_graph(format(R"(
    %i = input "i" f16[1,8,{1},{1}]  %j = input "j" f16[1,{0},{3},{3}]  %x = negate %i  %s = negate %j
    %w = constant f16[32,8,1,1] ?  %v = constant f16[32,{0},1,1] ?  %b = constant f32[1,32,1,1] ?
    %c = conv %x %w [1,1] [1,1] [1,1] [0,0] [0,0] 1  %d = conv %s %v [1,1] [{2},{2}] [1,1] [0,0] [0,0] 1
    %e = add %d %b  %y = add %c %e  return %y)",
                                        channels, side, stride, side * stride));
  merge_summed_convolutions(*graph);
  verify(*graph);
  return operations(*graph);
}

TEST(MergeSummedConvolutions, JoinsAProjectionUnlessItsCopyCostsMore) {
  EXPECT_EQ(merged_shortcut(16, 5, 1), "negate negate concat conv add");
  EXPECT_EQ(merged_shortcut(16, 400, 2), "negate negate concat conv add");
  EXPECT_EQ(merged_shortcut(24, 400, 2), "negate negate conv conv add add");
  EXPECT_EQ(merged_shortcut(16, 5, 2), "negate negate conv conv add add");
}

/// The operands of two attentions in a row that share a mask. They are too large to evaluate.
std::pair<Values, Values> with_visible_keys(std::unique_ptr<Graph>& graph, const char* mask) {
  graph = parse_graph(format(R"(%q = input "q" f32[4,8,512,8]  %m = {}
    %a = attention %q %q %q %m 0.5 false  %y = attention %a %q %q %m 0.5 false  return %y)",
                             mask));
  find_visible_keys(*graph);
  verify(*graph);
  const Value last = graph->outputs()[0].value;
  return {last.operand(0).node().operands, last.node().operands};
}

TEST(FindVisibleKeys, FindsThemOnceForAMaskThatHeadsShare) {
  std::unique_ptr<Graph> graph;
  const auto [first, second] = with_visible_keys(graph, R"(input "m" f32[4,1,1,512])");
  ASSERT_EQ(length(second), op::Attention::kKeyEnd + 1);
  EXPECT_EQ(second.back().shape(), (Dims{4, 1, 1, 1}));
  EXPECT_EQ(first.back(), second.back());
}

TEST(FindVisibleKeys, TellsWhichQueriesNeedMoreThanTheirRange) {
  const auto graph = parse_graph(format(
      R"(%q = input "q" f32[4096,1,4,8]  %k = input "k" f32[4096,1,256,8]
         %m = constant f32[1,1,4,256] [-inf,0,0,-inf,{0}, 0,-inf,0,0,{0}, 0,0.5,0,-inf,{0},
                                       -inf,-inf,-inf,-inf,{0}]
         %y = attention %q %k %k %m 0.5 false  return %y)",
      join(std::vector<std::string>(252, "-inf"), ",")));
  find_visible_keys(*graph);
  const auto contents = [&](int operand) {
    const Tensor* folded = constant_of(graph->outputs()[0].value.operand(operand));
    return folded != nullptr ? to_integers(*folded) : Shape();
  };
  EXPECT_EQ(contents(op::Attention::kFirstKey), (Shape{1, 0, 0, 256}));
  EXPECT_EQ(contents(op::Attention::kKeyEnd), (Shape{3, 4, 3, 0}));
  EXPECT_EQ(contents(op::Attention::kHasHoles), (Shape{0, 1, 1, 1}));
}

TEST(FindVisibleKeys, LeavesABiasOfEachHeadOrOneThatHidesNothing) {
  std::unique_ptr<Graph> graph;
  for (const char* mask : {R"(input "m" f32[1,8,1,512])", "constant f32[1,1,1,512] ?"})
    EXPECT_EQ(length(with_visible_keys(graph, mask).second), op::Attention::kBias + 1) << mask;
}

TEST(AssignLayouts, RunsConvolutionsChannelsLastAndCopiesTheOutput) {
  expect_rewrite([](Graph& graph) { assign_layouts(graph, {}); }, R"(%x = input "x" f32[2,8,5,5])",
                 R"(
    %w = constant f32[4,8,3,3] ?  %c = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  %r = relu %c  return %r)",
                 R"(
    %i = copy %x : f32[2,8,5,5]{0,2,3,1}  %w = constant f32[4,8,3,3] ? : f32[4,8,3,3]{0,2,3,1}
    %c = conv %i %w [3,3] [1,1] [1,1] [1,1] [1,1] 1 : f32[2,4,5,5]{0,2,3,1}
    %r = relu %c : f32[2,4,5,5]{0,2,3,1}  %y = copy %r  return %y)");
}

TEST(AssignLayouts, KeepsTheKeysOfABiasInnermost) {
  const auto graph = rewritten(
      [](Graph& g) { assign_layouts(g, {.computes_attention_bias = true}); },
      R"(%q = input "q" f32[1,2,16,8]  %r = input "r" f32[1,16,16,2]  %t = transpose %r [0,3,1,2]
         %b = tanh %t  %y = attention %q %q %q %b 0.5 false  return %y)");
  const Value bias = graph->outputs()[0].value.operand().operand(op::Attention::kBias);
  EXPECT_EQ(bias.type().memory_order(), (Axes{0, 1, 2, 3}));
}

TEST(AssignLayouts, KeepsAnImagesOrderThroughAGroupNorm) {
  const auto graph = rewritten([](Graph& g) { assign_layouts(g, {}); }, R"(
    %x = input "x" f32[2,8,5,5]  %w = constant f32[4,8,1,1] ?  %c = conv %x %w [1,1] [1,1] [1,1] [0,0] [0,0] 1
    %g = reshape %c [2,2,50]  %n = normalize %g [2] 0 true  %i = reshape %n [2,4,5,5]  %y = relu %i  return %y)");
  EXPECT_EQ(graph->outputs()[0].value.operand().type().order, ir::channels_last(4));
}

TEST(AssignLayouts, ReadsAStemsImageInPlace) {
  const auto laid_out = [](bool reads_strided_stems) {
    return operations(*rewritten(
        [&](Graph& graph) { assign_layouts(graph, {.reads_strided_stems = reads_strided_stems}); },
        R"(%x = input "x" f16[2,3,5,5]  %w = constant f16[4,3,3,3] ?
           %y = conv %x %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  return %y)"));
  };
  EXPECT_EQ(laid_out(true), "conv copy");
  EXPECT_EQ(laid_out(false), "copy conv copy");
}

TEST(AssignLayouts, ReadsATransposedInputInPlaceAndStoresWeightsKMajor) {
  expect_rewrite([](Graph& graph) { assign_layouts(graph, {.transposes_weights = true}); },
                 R"(%x = input "x" f32[8,3])", R"(
    %t = transpose %x [1,0]  %w = constant f32[8,4] ?  %d = dot %t %w  return %d)",
                 R"(
    %t = transpose %x [1,0]  %w = constant f32[8,4] ? : f32[8,4]{1,0}  %d = dot %t %w  %y = copy %d  return %y)");
}

TEST(AssignLayouts, AGatherKeepsTheOrderOfItsData) {
  expect_rewrite([](Graph& graph) { assign_layouts(graph, {}); },
                 R"(%x = input "x" f32[2,9,8]  %i = input "i" i64[3,4]  %t = transpose %x [0,2,1])",
                 "%g = gather %t %i 2  return %g",
                 "%g = gather %t %i 2 : f32[2,8,3,4]{0,2,3,1}  %y = copy %g  return %y");
}

/// The graph after the pass, for a gather from 9 elements.
std::unique_ptr<Graph> with_indices(const std::string& table) {
  return rewritten(
      compute_constant_indices,
      format(R"(%x = input "x" f32[9]  %i = constant i64{}  %g = gather %x %i 0  return %g)",
             table));
}

TEST(ComputeConstantIndices, LeavesNoTableWhereThereIsAFormula) {
  for (const char* table :
       {"[4] [0,1,2,3]", "[2,3] [8,6,4,7,5,3]", "[6] [0,0,1,1,2,2]", "[7] [0,0,0,1,1,2,2]",
        "[2,5] [0,0,1,2,2,0,0,1,2,2]", "[3,3] [1,2,2,0,1,2,0,0,1]"}) {
    const auto graph = with_indices(table);
    EXPECT_TRUE(ir::as_index_expression(graph->outputs()[0].value.operand(1))) << table;
  }
}

TEST(ComputeConstantIndices, StoresDiagonalsOrTheTableIn32Bits) {
  EXPECT_THAT(print(*with_indices("[2,3] [5,-1,8,0,5,-1]")),
              testing::HasSubstr("constant i32[4] [0,5,-1,8]"));
  EXPECT_THAT(print(*with_indices("[2,3] [5,-1,8,0,5,2]")),
              testing::HasSubstr("constant i32[2,3] [5,-1,8,0,5,2]"));
}

TEST(PlaceStates, AppendsToACacheInPlace) {
  const Dim room = Dim::symbol("room", {.optimum = 0});
  expect_text(
      [&](Graph& graph) {
        place_states(graph, {{0, 0, 0, room}});
      },
      R"(size n 0 4 9
    %past = input "past" f32[n,4]  %x = input "x" f32[1,4]
    %all = concat %past %x 0  %y = exp %all  return "present" %all "y" %y)",
      R"(size n 0 4 9  size room 0 0 inf
    %cache = input "past" f32[n+1+room,4]  %x = input "x" f32[1,4]
    %updated = place %cache %x [n,0] false  %all = slice %updated [0,0] [1,1] [n+1,4]
    %y = exp %all  return "present" %updated "y" %y)");
}

TEST(PlaceStates, WritesAnyOtherStateBack) {
  expect_text(
      [](Graph& graph) {
        place_states(graph, {{0, 0}});
      },
      R"(%h = input "h" f32[4]  %t = tanh %h  return "next" %t)", R"(
    %h = input "h" f32[4]  %t = tanh %h  %p = place %h %t [0] true  return "next" %p)");
}

}  // namespace
}  // namespace taut::tests

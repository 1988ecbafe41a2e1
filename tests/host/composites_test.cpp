// Each composite's text form, type rule and decomposition.
#include <cmath>

#include "base/tensor.h"
#include "ir/text.h"
#include "reference/evaluate.h"
#include "support/support.h"

namespace taut::tests {
namespace {

using Numbers = std::vector<double>;

/// The operands are constants as the text form has them, and `node` calls them %0, %1 and so on.
std::string graph_text(const std::vector<std::string>& operands, const std::string& node,
                       int result_count) {
  std::string text;
  for (int i = 0; i < length(operands); ++i) text += format("%{} = constant {}\n", i, operands[i]);
  const auto name = [&](int i) { return format("%{}", length(operands) + i); };
  const std::string results = join(transformed(axis_range(0, result_count), name), " ");
  return format("{}{} = {}\nreturn {}\n", text, results, node, results);
}

/// Also checks that the node is printed as it was read.
void expect_results(const std::vector<std::string>& operands, const std::string& node,
                    const std::vector<Numbers>& expected) {
  const auto graph = ir::parse(graph_text(operands, node, length(expected)));
  EXPECT_THAT(print(*graph), testing::HasSubstr(" = " + node + " : "));
  const reference::Tensors results = reference::evaluate(*graph, {});
  for (int i = 0; i < length(expected); ++i) {
    EXPECT_THAT(to_reals(results[i]), testing::Pointwise(testing::DoubleNear(1e-6), expected[i]))
        << node << ", result " << i;
  }
}

void expect_refused(const std::vector<std::string>& operands, const std::string& node,
                    const std::string& message) {
  EXPECT_THAT([&] { ir::parse(graph_text(operands, node, 1)); },
              fails_with(ErrorCode::invalid_model, message));
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

TEST(Composites, Softmax) {
  expect_results({"f32[2] [0,1]"}, "softmax %0 [0]", {{sigmoid(-1), sigmoid(1)}});
  expect_refused({"i32[2] [0,1]"}, "softmax %0 [0]", "not defined for int32");
}

TEST(Composites, Normalize) {
  expect_results({"f32[2] [1,7]"}, "normalize %0 [0] 0 true", {{-1, 1}});
  expect_results({"f32[2] [1,7]"}, "normalize %0 [0] 75 false", {{0.1, 0.7}});
  expect_refused({"f32[2] [1,7]"}, "normalize %0 [1] 0 true", "axes [1]");
}

TEST(Composites, Attention) {
  const std::vector<std::string> operands{"f32[1,1,2,1] [1,1]", "f32[1,1,2,1] [0,2]",
                                          "f32[1,1,2,1] [0,1]", "f32[1,1,1,2] [-100,-100]"};
  expect_results(operands, "attention %0 %1 %2 0.5 true", {{0, sigmoid(1)}});
  expect_results(operands, "attention %0 %1 %2 %3 0.5 false hiding -50 unguarded", {{0.5, 0.5}});
  expect_refused(operands, "attention %0 %3 %2 1 false", "do not fit together");
}

TEST(Composites, QuantizeAndDequantize) {
  expect_results({"f32[3] [1,3,900]", "f32[] [2]", "f32[] [1]"}, "quantize %0 %1 %2 i8",
                 {{1, 3, 127}});
  expect_results({"u8[2] [0,5]", "f32[] [2]", "f32[] [1]"}, "dequantize %0 %1 %2", {{-2, 8}});
  expect_refused({"f32[] [1]"}, "quantize %0 %0 %0 i32", "not defined between float32 and int32");
  expect_refused({"f32[] [1]"}, "dequantize %0", "1 operands were given, but it takes 3");
}

TEST(Composites, Unpack) {
  const std::vector<std::string> operands{"u8[1,2] [169,0]", "f32[1,2] [1,10]"};  // 9, 10 and 0
  expect_results(operands, "unpack %0 %1 f32 4 3 2", {{1, 2, -80}});
  expect_refused(operands, "unpack %0 %1 f32 4 5 2", "does not hold rows of 5 values");
}

TEST(Composites, TopK) {
  const std::string x = "f32[2,3] [1,5,5,9,2,4]";
  expect_results({x}, "top_k %0 1 2 true", {{1, 2, 0, 2}});
  expect_results({x}, "top_k %0 0 1 false", {{0, 1, 1}});
  expect_refused({x}, "top_k %0 1 4 true", "k is 4, but the axis has 3 elements");
}

TEST(Composites, NonZero) {
  const std::string flags = "bool[2,2] [0,1,0,1]";
  expect_results({flags}, "nonzero %0 1", {{1}});
  expect_results({flags}, "nonzero %0 3", {{1, 3, 0}});
  expect_refused({"f32[1] [1]"}, "nonzero %0 1", "it takes bools");
}

TEST(Composites, Nms) {
  // Each box overlaps the next, so the second cannot suppress the third.
  const std::vector<std::string> operands{"f32[1,1,3,4] [0,0,4,1,2,0,6,1,4,0,8,1]",
                                          "f32[1,1,3] [5,5,7]",
                                          "bool[1,1,3] [1,1,1]",
                                          "f32[] [0.25]",
                                          "i32[1,1,3] [0,0,1]",
                                          "i64[] [1]",
                                          "bool[1,1,3] [0,1,0]"};
  expect_results(operands, "nms %0 %1 %2 %3 3 3 false false", {{2, 0, -1}});
  expect_results(operands, "nms %0 %1 %6 %3 2 3 false false", {{1, -1}});
  expect_results(operands, "nms %0 %1 %2 %3 2 1 false false", {{2, -1}});
  expect_results(operands, "nms %0 %1 %2 %3 %5 2 3 false true", {{2, -1}});
  expect_results({operands[0], "f32[1,1,3] [5,6,7]", operands[2], operands[3], operands[4]},
                 "nms %0 %1 %2 %3 %4 3 3 true false", {{2, 1, -1}});
  expect_refused(operands, "nms %0 %1 %2 %3 3 3 true false", "it takes 5");
  expect_refused(operands, "nms %0 %1 %4 %3 3 3 false false", "but must be bool[1,1,3]");
  expect_refused(operands, "nms %1 %1 %2 %3 3 3 false false", "do not fit scores");
}

TEST(Composites, Fft) {
  expect_results({"f32[4,1] [1,2,3,4]"}, "fft %0 3 false", {{10, 0, -2, 2, -2, 0}});
  expect_results({"f32[4,2] [10,0,-2,2,-2,0,-2,-2]"}, "fft %0 4 true", {{1, 0, 2, 0, 3, 0, 4, 0}});
  expect_refused({"f32[1,3] [1,2,3]"}, "fft %0 1 false", "real or complex numbers");
}

TEST(Composites, Resize) {
  const std::vector<std::string> operands{"f32[2] [0,4]", "f64[1] [2]", "f64[2,1] [0,2]"};
  expect_results(operands,
                 R"(resize %0 [0] [4] false "linear" "half_pixel" "floor" -0.75 false false 0)",
                 {{0, 1, 3, 4}});
  expect_results(operands,
                 R"(resize %0 %1 [0] [4] true "nearest" "asymmetric" "floor" -0.75 false false 0)",
                 {{0, 0, 4, 4}});
  expect_results(
      operands,
      R"(resize %0 %2 [0] [5] false "linear" "tf_crop_and_resize" "floor" -0.75 false false 9)",
      {{0, 2, 4, 9, 9}});
  expect_refused(operands, R"(resize %0 [0] [4] false "area" "half_pixel" "floor" 0 false false 0)",
                 "the mode is \"area\"");
}

TEST(Composites, Rotary) {
  // The first pair turns by a right angle.
  const std::vector<std::string> operands{"f32[1,1,1,5] [1,2,3,4,5]", "f32[1,1,1,2] [0,1]",
                                          "f32[1,1,1,2] [1,0]"};
  expect_results(operands, "rotary %0 %1 %2 false", {{-3, 2, 1, 4, 5}});
  expect_results(operands, "rotary %0 %1 %2 true", {{-2, 1, 3, 4, 5}});
  expect_refused(operands, "rotary %0 %0 %0 true", "do not fit heads");
}

TEST(Composites, CacheUpdate) {
  const std::vector<std::string> operands{"f32[2,3] [1,2,3,4,5,6]", "f32[2,2] [10,20,30,40]",
                                          "i64[2,1] [0,2]", "i64[] [1]"};
  expect_results(operands, "cache_update %0 %1 %2 1 false", {{10, 20, 3, 4, 5, 30}});
  expect_results(operands, "cache_update %0 %1 %2 1 true", {{10, 20, 3, 40, 5, 30}});
  expect_results(operands, "cache_update %0 %1 %2 %3 1 false", {{10, 0, 0, 4, 5, 30}});
  expect_refused(operands, "cache_update %0 %1 %2 0 false", "do not fit axis 0");
}

TEST(Composites, GroupedMatmul) {
  const std::vector<std::string> operands{"f32[2,2] [1,2,3,4]", "f32[3,1,2] [1,0,0,1,1,1]",
                                          "i64[2,2] [-1,0,1,1]", "f32[3,1] [10,20,30]"};
  expect_results(operands, "grouped_matmul %0 %1 %2", {{3, 1, 4, 4}});
  expect_refused(operands, "grouped_matmul %3 %1 %2", "cannot multiply rows of shape [3,1]");
}

TEST(Composites, RnnRunsEachWayUpToEachLength) {
  // The state is the input plus twice the state before.
  const std::vector<std::string> operands{"f32[3,1,1] [1,2,3]", "f32[1,1] [2]", "f32[1,1] [0]",
                                          "i32[1] [2]"};
  expect_results(operands, R"(rnn %0 %1 %2 "rnn" "forward" ["relu"] [0] [0] false true)",
                 {{11}, {1, 4, 11}});
  expect_results(operands, R"(rnn %0 %1 %2 "rnn" "forward" ["relu"] [0] [0] false false clip 5)",
                 {{5}});
  expect_results(
      operands,
      R"(rnn %0 %1 %2 %0 %1 %2 %3 "rnn" "bidirectional" ["relu","relu"] [0,0] [0,0] false true lengths)",
      {{4}, {5}, {1, 4, 0}, {5, 2, 0}});
  expect_refused(operands, R"(rnn %0 %1 %2 "gru" "forward" ["relu","relu"] [0,0] [0,0] false true)",
                 "operand 0 is f32[3,1,1], but must be f32[3,1,3]");
}

TEST(Composites, RnnHasTheGatesOfOnnx) {
  const double cell = sigmoid(3) * 2 + sigmoid(1) * std::tanh(4);
  expect_results(
      {"f32[1,1,4] [0,1,2,3]", "f32[1,4] [1,1,1,1]", "f32[1,1] [1]", "f32[1,1] [2]"},
      R"(rnn %0 %1 %2 %3 "lstm" "forward" ["sigmoid","tanh","tanh"] [0,0,0] [0,0,0] false false)",
      {{sigmoid(2) * std::tanh(cell)}, {cell}});

  const std::vector<std::string> operands{"f32[1,1,3] [0,1,0]", "f32[1,3] [1,1,1]", "f32[1,1] [1]",
                                          "f32[3] [0,0,1]"};
  const std::string gru =
      R"(rnn %0 %1 %2 %3 "gru" "forward" ["sigmoid","tanh"] [0,0] [0,0] true false)";
  const auto mixed = [](double x) { return (1 - sigmoid(1)) * std::tanh(x) + sigmoid(1); };
  expect_results(operands, gru, {{mixed(sigmoid(2) + 1)}});
  expect_results(operands, gru + " linear_before_reset", {{mixed(sigmoid(2) * 2)}});
}

}  // namespace
}  // namespace taut::tests

#include <cmath>
#include <limits>

#include "base/narrow.h"
#include "calibration/clipping.h"
#include "host/rewrites.h"

namespace taut::tests {
namespace {

using testing::ElementsAre;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

TEST(Float8, AgreesWithTheTableOfValuesOnEveryHalf) {
  const Tensor table = code_values(kFloat8);
  for (int code = 0; code < 256; ++code) {
    const float value = table.values<float>()[code];
    EXPECT_THAT(float8_to_float(code), testing::NanSensitiveFloatEq(value)) << code;
  }
  const std::vector<float> halves = transformed(axis_range(0, 0x7c00), half_to_float);
  const Tensor all({length(halves)}, halves);
  EXPECT_TRUE(identical(all.cast(kFloat8), cast_narrow(all, kFloat8)));
  EXPECT_EQ(float_to_float8(-kInfinity), 0xfe);
  EXPECT_EQ(float_to_float8(kNan), 0x7f);
}

TEST(Saturate, RoundsToEvenAndClamps) {
  const std::vector<float> values{-kInfinity, -2e7,  -128.5, -2.5,      0.5, 1.5,
                                  127.5,      254.5, 2e7,    kInfinity, kNan};
  std::vector<std::int8_t> as_signed(values.size());
  std::vector<std::uint8_t> as_unsigned(values.size());
  saturate(values.data(), as_signed.data(), DataType::int8, length(values));
  saturate(values.data(), as_unsigned.data(), DataType::uint8, length(values));
  EXPECT_THAT(as_signed, ElementsAre(-128, -128, -128, -2, 0, 2, 127, 127, 127, 127, 0));
  EXPECT_THAT(as_unsigned, ElementsAre(0, 0, 0, 0, 0, 2, 128, 254, 255, 255, 0));
}

/// The scales are powers of two, so that no rewrite changes a rounding.
std::string lowered(const std::string& body, bool has_float8 = true) {
  const std::string numbers = R"(
    %fine = constant f32[] [0.0078125]  %step = constant f32[] [0.03125]  %none = constant f32[] [0]
    %least = constant f32[] [-128]  %even = constant f32[] [6]
  )";
  return operations(*rewritten(
      [&](ir::Graph& graph) { passes::lower_quantization(graph, has_float8); }, numbers + body));
}

TEST(LowerQuantization, LeavesOneMultiplyAndOneAddBetweenLayers) {
  EXPECT_EQ(lowered(R"(
    %x = input "x" u8[1,16,6,6]  %f = constant f32[8,16,3,3] ?  %b = constant f32[1,8,1,1] ?
    %q = quantize %f %fine %none i8  %w = dequantize %q %fine %none  %d = dequantize %x %step %none
    %c = conv %d %w [3,3] [1,1] [1,1] [1,1] [1,1] 1  %s = add %c %b  %r = relu %s
    %p = window_reduce %r max [2,2] [2,2] [1,1] [0,0] [0,0]
    %k = quantize %p %step %least i8  %y = dequantize %k %step %least  return %y)"),
            "conv cast multiply add saturate window_reduce dequantize");
}

TEST(LowerQuantization, PutsAConstantZeroPointIntoTheBias) {
  EXPECT_EQ(lowered(R"(
    %x = input "x" u8[3,16]  %f = constant f32[16,8] ?  %b = constant f32[1,8] ?
    %q = quantize %f %fine %none i8  %w = dequantize %q %fine %none  %d = dequantize %x %step %even
    %c = dot %d %w  %y = add %c %b  return %y)"),
            "dot cast multiply add");
}

TEST(LowerQuantization, RoundsBeforeItAddsAZeroPoint) {
  EXPECT_EQ(lowered(R"(
    %x = input "x" i8[30,16]  %w = input "w" i8[16,8]  %odd = constant f32[] [3]  %wide = constant f32[] [0.001953125]
    %a = dequantize %x %step %none  %b = dequantize %w %step %none  %c = dot %a %b
    %y = quantize %c %wide %odd i8  return %y)"),
            "dot cast multiply round add saturate");
}

TEST(LowerQuantization, MultipliesFloat8OnlyWhereTheTargetDoes) {
  const std::string body = R"(
    %x = input "x" e4m3fn[3,16]  %w = input "w" e4m3fn[16,8]
    %a = dequantize %x %step %none  %b = dequantize %w %fine %none  %y = dot %a %b  return %y)";
  EXPECT_EQ(lowered(body), "dot multiply");
  EXPECT_EQ(lowered(body, false), "dequantize dequantize dot");
}

TEST(LowerQuantization, LeavesScalesAlongK) {
  EXPECT_EQ(lowered(R"(
    %x = input "x" i8[3,16]  %w = input "w" i8[16,8]  %s = constant f32[1,16] ?
    %a = dequantize %x %s %none  %b = dequantize %w %fine %none  %y = dot %a %b  return %y)"),
            "dequantize dequantize dot");
}

TEST(QuantizeWeights, GivesEachColumnAScaleAndLeavesShortColumns) {
  expect_rewrite([](ir::Graph& graph) { passes::quantize_weights(graph, DataType::int8); },
                 R"(%x = input "x" f32[3,32])", R"(
    %w = constant f32[32,20] ?  %a = dot %x %w  %v = constant f32[20,4] ?  %b = dot %a %v  return %b)",
                 R"(
    %s = constant f32[20,1] ?  %q = constant i8[20,32] ?  %u = unpack %q %s f32 8 32 32
    %w = transpose %u [1,0]  %a = dot %x %w  %v = constant f32[20,4] ?  %b = dot %a %v  return %b)",
                 2e-2);
}

TEST(KeepWeightsQuantized, MakesAWeightOnlyGemm) {
  expect_rewrite(passes::keep_weights_quantized, R"(%x = input "x" f32[3,2])", R"(
    %q = constant i8[2,3] [1,2,3,4,5,6]  %s = constant f32[1,3] [1,2,4]  %z = constant f32[] [0]
    %w = dequantize %q %s %z  %y = dot %x %w  return %y)",
                 R"(
    %s = constant f32[3,1] [1,2,4]  %q = constant i8[3,2] [1,4,2,5,3,6]  %u = unpack %q %s f32 8 2 2
    %w = transpose %u [1,0]  %y = dot %x %w  return %y)");
}

TEST(DecomposeForQuantization, LeavesACompositeOfFloatsWhole) {
  const auto after_pass = [](const std::string& rows, bool quantizes_weights) {
    const Pass pass = [=](ir::Graph& g) {
      passes::decompose_for_quantization(g, false, quantizes_weights);
    };
    return operations(*rewritten(pass, rows + R"(
      %w = constant f32[4,3,8] ?  %i = input "i" i64[2,1]  %y = grouped_matmul %x %w %i  return %y)"));
  };
  const std::string floats = R"(%x = input "x" f32[2,8])";
  const std::string dequantized = R"(%q = input "q" i8[2,8]
    %s = constant f32[] [0.5]  %z = constant f32[] [0]  %x = dequantize %q %s %z)";
  EXPECT_EQ(after_pass(floats, false), "grouped_matmul");
  EXPECT_EQ(after_pass(floats, true), "grouped_matmul");
  EXPECT_THAT(after_pass(dequantized, false), testing::HasSubstr("dequantize dot"));
}

TEST(Clipping, CutsATailButNotAFlatDistribution) {
  calibration::Histogram flat;
  flat.fill(1000);
  EXPECT_EQ(calibration::clip_by_percentile(flat, 75), 0.75);
  EXPECT_EQ(calibration::clip_by_percentile(flat, 100), 1);
  EXPECT_EQ(calibration::clip_by_entropy(flat, 128), 1);

  calibration::Histogram bell{};
  for (int bin = 0; bin < calibration::kBins; ++bin)
    bell[bin] = std::llround(1e6 * std::exp(-0.5 * std::pow(bin / 80.0, 2)));
  bell.back() = 1;
  EXPECT_THAT(calibration::clip_by_entropy(bell, 128) * calibration::kBins / 80,
              testing::AllOf(testing::Gt(3), testing::Lt(6)));  // in standard deviations
}

TEST(Calibration, TakesBatchesFromOneTensorThatIsFilledAgain) {
  Network network;
  const auto x = network.add_input("x", DataType::float32, {"batch", 32});
  const Tensor weights = random_tensor(DataType::float32, {32, 8}, 1);
  network.mark_output(network.add_matrix_multiply(x, network.add_constant(weights)), "y");

  Tensor batch(DataType::float32, {16, 32});
  const Tensor largest = random_tensor(DataType::float32, batch.shape(), 2);
  BuilderConfig config{.precision = Precision::int8};
  config.calibration.next_batch = [&,
                                   shrink = 1.0F]() mutable -> std::optional<Calibration::Batch> {
    if (shrink < 0.01F) return std::nullopt;
    std::ranges::transform(largest.values<float>(), batch.values<float>().begin(),
                           [&](float value) { return value * shrink; });
    shrink /= 4;
    return {{{"x", batch}}};
  };
  const Plan plan = Builder(Device::cpu()).build(network, config);
  EXPECT_EQ(plan.precision(), Precision::int8);
  const Tensor got = Engine(plan, Device::cpu()).create_context().run({{"x", largest}}).at("y");
  EXPECT_TRUE(is_close(got, reference::evaluate(ir::op::Dot{}, {largest, weights})[0], 0.03));
}

}  // namespace
}  // namespace taut::tests

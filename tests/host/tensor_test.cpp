#include "base/tensor.h"

#include <cmath>

#include "support/support.h"

namespace taut::tests {
namespace {

TEST(Half, EveryValueSurvivesARoundTripAndTiesGoToEven) {
  for (std::uint16_t bits = 0; bits < 0x7c00; ++bits) {
    const int exponent = bits >> 10;
    const float value = std::ldexp(static_cast<float>((bits & 0x3ff) + (exponent > 0 ? 1024 : 0)),
                                   std::max(exponent, 1) - 25);
    ASSERT_EQ(half_to_float(bits), value);
    ASSERT_EQ(float_to_half(-value), bits | 0x8000);
    const float tie = value + std::ldexp(1.0F, std::max(exponent, 1) - 26);
    ASSERT_EQ(float_to_half(tie), bits + bits % 2);
  }
  EXPECT_TRUE(std::isinf(half_to_float(float_to_half(1e6F))));
  EXPECT_TRUE(std::isnan(half_to_float(float_to_half(NAN))));
  EXPECT_TRUE(std::isnan(bfloat_to_float(float_to_bfloat(NAN))));
  EXPECT_EQ(bfloat_to_float(float_to_bfloat(257)), 256);
}

TEST(Tensor, CastsTruncateAndWrap) {
  const Tensor reals({4}, std::vector<float>{-1.9F, 300.5F, NAN, 0});
  EXPECT_THAT(to_integers(reals.cast(DataType::uint8)), testing::ElementsAre(255, 44, 0, 0));
  EXPECT_THAT(to_integers(reals.cast(DataType::boolean)), testing::ElementsAre(1, 1, 1, 0));
}

TEST(Tensor, EmptyBracesAreAScalar) {
  EXPECT_EQ(integer_at(Tensor({}, std::vector<int64_t>{5}), 0), 5);
}

TEST(Tensor, TransposesAcrossTiles) {
  const Tensor x = random_tensor(DataType::float16, {3, 130, 71}, 1);
  const Tensor y = transposed(x, {2, 0, 1});
  for (int64_t i = 0; i < y.count(); ++i)
    ASSERT_EQ(real_at(y, i), real_at(x, i % 390 * 71 + i / 390));
}

TEST(Tensor, MistakesAreNamed) {
  EXPECT_THAT(
      [] {
        return Tensor({2, 2}, std::vector<int>{1});
      },
      fails_with(ErrorCode::invalid_argument, "2x2 holds 4 elements, but 1"));
  EXPECT_THAT([] { return Tensor(DataType::int8, {-1}); },
              fails_with(ErrorCode::invalid_argument, "negative"));
  EXPECT_THAT([] { return Tensor().values<int>(); },
              fails_with(ErrorCode::invalid_argument, "holds float32, not int32"));
}

TEST(NarrowTypes, ArePackedAndRoundToTheNearest) {
  const Tensor nibbles = Tensor({3}, std::vector{-8.0, 2.9, 40.0}).cast(DataType::int4);
  EXPECT_EQ(nibbles.bytes(), 2);
  EXPECT_EQ(*static_cast<const std::uint8_t*>(nibbles.data()), 0x28);
  EXPECT_EQ(to_reals(nibbles.cast(DataType::int8)), (std::vector{-8.0, 2.0, 7.0}));
  const Tensor bytes =
      Tensor({4}, std::vector{17.0, 19.0, -1e9, 0x1p-9}).cast(DataType::float8e4m3fn);
  EXPECT_EQ(to_reals(bytes.cast(DataType::float32)), (std::vector{16.0, 20.0, -448.0, 0x1p-9}));
}

TEST(Sequences, ComeBackAsTheyWerePacked) {
  const std::vector tensors{random_tensor(DataType::int16, {2, 3}, 1),
                            Tensor(DataType::int16, {0, 5})};
  PackedSequence packed = pack_sequence(tensors, DataType::int16, 2);
  EXPECT_TRUE(std::ranges::equal(unpack_sequence(packed), tensors, identical));
  packed.shapes.values<int64_t>()[2] = 1;
  EXPECT_THAT([&] { unpack_sequence(packed); },
              fails_with(ErrorCode::invalid_argument, "do not describe"));
}

}  // namespace
}  // namespace taut::tests

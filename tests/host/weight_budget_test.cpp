// Which weights stay on a GPU.
#include "runtime/weight_budget.h"

#include <numeric>
#include <random>

#include "support/support.h"

namespace taut::tests {
namespace {

using runtime::divide_weights;
using Kind = WeightBudget::Kind;
constexpr int64_t kMegabyte = 1 << 20;

int64_t bytes_of(const Shape& bytes, const std::vector<int>& chosen,
                 const runtime::WeightDivision& division, bool resident) {
  int64_t total = 0;
  for (const int i : chosen) total += division.is_resident[i] == resident ? bytes[i] : 0;
  return total;
}

std::vector<std::vector<int>> one_for_each_step(int first, int end) {
  return transformed(axis_range(first, end), [](int i) { return std::vector{i}; });
}

TEST(WeightBudgets, AreReadAsPeopleTypeThem) {
  const auto read = [](const char* text) {
    const WeightBudget budget = WeightBudget::parse(text);
    return std::pair(budget.kind, budget.amount);
  };
  EXPECT_EQ(read("12.5%"), std::pair(Kind::percent, 12.5));
  EXPECT_EQ(read("2 GiB"), std::pair(Kind::bytes, 0x1p31));
  EXPECT_EQ(read("1.5G"), std::pair(Kind::bytes, 0x1.8p30));
  EXPECT_EQ(read("500mb"), std::pair(Kind::bytes, 5e8));
  EXPECT_EQ(read("0"), std::pair(Kind::bytes, 0.0));
  EXPECT_EQ(read("Auto"), std::pair(Kind::automatic, 0.0));
  for (const char* text :
       {"", "%", "half", "2 apples", "1,5GB", "101%", "-1", "nan", "inf", "0.25"})
    EXPECT_THAT([&] { read(text); }, fails_with(ErrorCode::invalid_argument, "weight budget"))
        << text;
}

TEST(WeightDivisions, KeepToTheBudgetAndFitEveryStep) {
  std::minstd_rand random(1);
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  for (int trial = 0; trial < 2000; ++trial) {
    Shape bytes(1 + below(30));
    for (int64_t& size : bytes) size = 256 * below(int64_t{1} << below(20));
    std::vector<std::vector<int>> steps(below(30));
    int64_t least = 0;
    for (auto& step : steps) {
      for (int64_t i = below(3); i >= 0; --i)
        find_or_add(step, static_cast<int>(below(length(bytes))));
      const Shape own = permuted(bytes, step);
      least = std::max(least, std::reduce(own.begin(), own.end()));
    }
    const int64_t budget = std::reduce(bytes.begin(), bytes.end()) * below(110) / 100;
    const auto division = divide_weights(bytes, steps, budget);
    ASSERT_LE(bytes_of(bytes, axis_range(0, length(bytes)), division, true) +
                  division.slots.count * division.slots.bytes,
              std::max(budget, least));
    for (const auto& step : steps) {
      const int64_t streamed = bytes_of(bytes, step, division, false);
      ASSERT_LE(streamed, division.slots.count > 0 ? division.slots.bytes : 0);
    }
  }
}

TEST(WeightDivisions, SpreadTheResidentOnesAlongTheRun) {
  const Shape bytes(96, 64 * kMegabyte);
  const auto division = divide_weights(bytes, one_for_each_step(0, 96), kMegabyte * 64 * 28);
  EXPECT_EQ(division.slots.count, 4);
  for (int first = 0; first < 96; first += 8)
    EXPECT_EQ(bytes_of(bytes, axis_range(first, first + 8), division, true), 128 * kMegabyte);
}

TEST(WeightDivisions, KeepALargeHeadAndLeaveATableOnTheHost) {
  Shape bytes(34, 60 * kMegabyte);
  bytes.front() = bytes.back() = 500 * kMegabyte;
  const auto division = divide_weights(bytes, one_for_each_step(1, 34), 730 * kMegabyte);
  EXPECT_FALSE(division.is_resident.front());
  EXPECT_TRUE(division.is_resident.back());
  EXPECT_EQ(division.slots.bytes, 60 * kMegabyte);
  EXPECT_EQ(division.slots.count, 2);
}

}  // namespace
}  // namespace taut::tests

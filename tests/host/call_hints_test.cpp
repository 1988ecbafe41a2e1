// What a schedule tells its calls about their neighbours.
#include "runtime/directions.h"
#include "runtime/early_starts.h"
#include "support/support.h"

namespace taut::tests {
namespace {

using runtime::Call;

constexpr int64_t kLarge = 64 << 20;

struct OwnKernel : runtime::Launch {
  bool can_reverse() const override { return true; }
};

/// A 1 for each call that has the flag.
std::string flags(const std::vector<Call>& calls, bool Call::*flag) {
  return join(transformed(calls, [&](const Call& call) { return call.*flag ? "1" : "0"; }), "");
}

TEST(Directions, LargeCallsTakeTurns) {
  const OwnKernel own;
  std::vector<Call> calls(5, {.launch = &own, .buffers = {}});
  runtime::alternate_directions(calls, std::vector<int64_t>{kLarge, kLarge, kLarge, 100, kLarge});
  EXPECT_EQ(flags(calls, &Call::is_reversed), "01001");
}

TEST(Directions, ALibraryAlwaysGoesForwards) {
  const OwnKernel own;
  const runtime::Launch library;
  std::vector<Call> calls(3, {.launch = &own, .buffers = {}});
  calls[1].launch = &library;
  runtime::alternate_directions(calls, std::vector(3, kLarge));
  EXPECT_EQ(flags(calls, &Call::is_reversed), "001");
}

TEST(EarlyStarts, ReachBackThreeCallsFromAStream) {
  std::vector<Call> calls(7);
  runtime::start_streams_early(calls, std::vector<int64_t>{0, 0, 0, 0, kLarge, kLarge, 0});
  EXPECT_EQ(flags(calls, &Call::releases_early), "0111100");
}

TEST(EarlyStarts, SpareAnIndependentCall) {
  std::vector<Call> calls(4);
  calls[2].is_independent = true;
  runtime::start_streams_early(calls, std::vector<int64_t>{0, 0, 0, kLarge});
  EXPECT_EQ(flags(calls, &Call::releases_early), "1010");
}

TEST(EarlyStarts, AreNotForWeightsThatStayInTheCache) {
  std::vector<Call> calls(3);
  runtime::start_streams_early(calls, std::vector<int64_t>{0, 1 << 20, 1 << 20});
  EXPECT_EQ(flags(calls, &Call::releases_early), "000");
}

}  // namespace
}  // namespace taut::tests

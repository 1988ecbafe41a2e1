#include "builder/tuning/candidate_budget.h"

#include <gmock/gmock.h>

namespace taut::builder {
namespace {

Candidates of_families(const std::vector<std::string_view>& families) {
  return transformed(families, [](std::string_view family) {
    return Candidate{.make = {}, .is_reference = family == "reference", .family = family};
  });
}

std::string families_of(const Candidates& candidates) {
  return join(transformed(candidates, [](const Candidate& own) { return own.family; }), " ");
}

TEST(CandidateBudget, GoesToTheFusionsThatTakeLongest) {
  Candidates major = of_families({"a", "a", "a", "a", "b", "reference"});
  Candidates minor = of_families({"a", "a", "a", "b", "b", "reference", "reference"});
  keep_promising({{&major, 5}, {&minor, 1}}, {.total = 100, .fewest = 0, .most = 3});
  EXPECT_EQ(families_of(major), "a a a b reference");
  EXPECT_EQ(families_of(minor), "a a b reference reference");
  keep_promising({{&major, 5}, {&minor, 1}}, {.total = 9, .fewest = 0, .most = 3});
  EXPECT_EQ(families_of(major), "a a a b reference");
  EXPECT_EQ(families_of(minor), "a b reference reference");
  keep_promising({{&major, 5}, {&minor, 1}}, {.total = 0, .fewest = 1, .most = 3});
  EXPECT_EQ(families_of(major), "a a b reference");
  keep_promising({{&major, 5}, {&minor, 1}}, {.total = 0, .fewest = 0, .most = 3});
  EXPECT_EQ(families_of(major), "a b reference");
}

}  // namespace
}  // namespace taut::builder

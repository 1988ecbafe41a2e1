// Each case names the kernel families that must take it or decline it. Without this, a family that
// declined everything would pass the other tests on the fallbacks. No device is needed.
#include "device/harness.h"

namespace taut::tests {
namespace {

using testing::Contains;

/// Each as "FAMILY" or "FAMILY: REASON".
std::vector<std::string> list_answers(const std::vector<builder::CandidateSet>& sets) {
  std::vector<std::string> answers;
  for (const builder::CandidateSet& set : sets) {
    for (const builder::Candidate& candidate : set.candidates) {
      if (!candidate.is_reference) find_or_add(answers, std::string(candidate.family));
    }
    for (const auto& [family, reason] : set.declined)
      find_or_add(answers, format("{}: {}", family, reason));
  }
  return answers;
}

bool is_expected_of_a_case(std::string_view family, const std::string& target) {
  const auto names_it = [&](const ExpectedAnswer& expected) {
    return expected.family == family && expected.reason.empty() &&
           contains(expected.targets, target);
  };
  return std::ranges::any_of(
      concatenated(unquantized_cases(), quantized_cases()),
      [&](const Case& one) { return std::ranges::any_of(one.families, names_it); });
}

class Families : public testing::TestWithParam<std::tuple<std::string, CaseInPrecision>> {};

TEST_P(Families, AnswerAsTheCaseExpects) {
  const auto& [target, tested] = GetParam();
  if (const auto reason = why_no_kernels(target, tested)) GTEST_SKIP() << *reason;
  const auto sets = ask_families(tested, {.architecture = target, .precision = tested.precision});
  const std::vector<std::string> answers = list_answers(sets);

  ASSERT_FALSE(tested.graph.families.empty());
  for (const auto& [family, reason, targets, precisions] : tested.graph.families) {
    if (!contains(targets, target)) continue;
    if (!precisions.empty() && !contains(precisions, tested.precision)) continue;
    EXPECT_THAT(answers, Contains(reason.empty() ? family : format("{}: {}", family, reason)));
  }

  for (const builder::CandidateSet& set : sets) {
    ASSERT_FALSE(set.candidates.empty());
    for (const std::string_view family : set.families())
      EXPECT_TRUE(is_expected_of_a_case(family, target)) << "no case expects " << family;
    // The last resort is never a silent one.
    const bool is_last_resort = set.candidates.front().is_reference;
    EXPECT_FALSE(is_last_resort && set.declined.empty());
  }
}

INSTANTIATE_TEST_SUITE_P(For, Families,
                         testing::Combine(testing::ValuesIn(TAUT_HAS_CUDA ? kAllTargets : kCpu),
                                          testing::ValuesIn(all_cases())),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" +
                                  case_name(std::get<1>(test.param));
                         });

}  // namespace
}  // namespace taut::tests

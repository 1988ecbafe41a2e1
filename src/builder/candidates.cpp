#include "builder/candidates.h"

namespace taut::builder {

void CandidateSet::add(std::string_view family, const OrDeclined<Candidates>& answer) {
  if (!answer) return declined.push_back({std::string(family), answer.declined().reason});
  invariant(!answer->empty(), "a kernel family gives a candidate or a reason");
  for (const Candidate& candidate : *answer) {
    const auto make_labelled = [family, make = candidate.make] {
      std::optional<plan::Variant> variant = make();
      if (variant) variant->family = family;
      return variant;
    };
    candidates.push_back({make_labelled, candidate.is_reference, family, candidate.needs_fallback});
  }
}

std::vector<std::string_view> CandidateSet::families() const {
  std::vector<std::string_view> names;
  for (const Candidate& candidate : candidates) find_or_add(names, candidate.family);
  return names;
}

}  // namespace taut::builder

#include "ir/collective.h"

#include <array>

#include "base/lists.h"

namespace taut {
namespace {

constexpr std::array<std::string_view, 8> kNames{"all_reduce", "all_gather", "reduce_scatter",
                                                 "broadcast",  "reduce",     "gather",
                                                 "scatter",    "all_to_all"};

}  // namespace

std::string to_string(Collective kind) {
  const auto number = static_cast<std::size_t>(kind);
  if (number >= kNames.size()) fail(ErrorCode::invalid_argument, "{} is not a collective", number);
  return std::string(kNames.at(number));
}

namespace ir {

using enum Collective;

bool Exchange::reduces() const {
  return contains(std::array{all_reduce, reduce_scatter, reduce}, kind);
}
bool Exchange::has_root() const {
  return contains(std::array{broadcast, reduce, gather, scatter}, kind);
}
bool Exchange::splits() const {
  return contains(std::array{reduce_scatter, scatter, all_to_all}, kind);
}
bool Exchange::joins() const { return contains(std::array{all_gather, gather, all_to_all}, kind); }
bool Exchange::leaves_out(int rank) const {
  return (kind == reduce || kind == gather) && rank != root;
}

std::optional<Collective> parse_collective(std::string_view name) {
  const auto found = std::ranges::find(kNames, name) - kNames.begin();
  return found < length(kNames) ? std::optional(static_cast<Collective>(found)) : std::nullopt;
}

}  // namespace ir
}  // namespace taut

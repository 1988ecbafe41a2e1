// What a kernel family answers when it is asked about a fusion: candidates, or why it has none.
#pragma once

#include <functional>
#include <optional>
#include <variant>

#include "plan/program.h"

namespace taut::builder {

struct Candidate {
  /// Compiles it. Called from any thread. Nothing, if it turns out not to take the problem.
  std::function<std::optional<plan::Variant>()> make;
  /// A reference candidate is too slow to be worth timing. The fastest candidate's result is
  /// checked against it, and it is the fallback if no other works.
  bool is_reference = false;
  std::string_view family = {};  ///< `CandidateSet::add` sets it.
  /// Whether it calls a library that could not be asked, and so may refuse when the plan runs.
  bool needs_fallback = false;
};

using Candidates = std::vector<Candidate>;

struct Declined {
  std::string reason;
};

/// Users read the reason, so it is a short sentence with the values that decided, such as "K = 27
/// elements of 2 bytes is not a multiple of 16 bytes".
template <class... Arguments>
Declined decline(Pattern<Arguments...> reason, const Arguments&... arguments) {
  return {taut::format(reason, arguments...)};
}

/// A value, or the reason why there is none, in the manner of std::expected.
template <class T>
class OrDeclined {
 public:
  OrDeclined(T value) : state_(std::move(value)) {}
  OrDeclined(Declined declined) : state_(std::move(declined)) {}

  explicit operator bool() const { return std::holds_alternative<T>(state_); }
  const T& operator*() const { return std::get<T>(state_); }
  const T* operator->() const { return &**this; }
  const Declined& declined() const { return std::get<Declined>(state_); }

 private:
  std::variant<T, Declined> state_;
};

/// The answers of all the families that were asked about one fusion.
struct CandidateSet {
  Candidates candidates;  ///< The one that is likely to be fastest is first.
  std::vector<plan::DeclinedFamily> declined;

  /// `family` must outlive the set. An answer that gives no reason must have a candidate.
  void add(std::string_view family, const OrDeclined<Candidates>& answer);
  /// The families that have candidates, in order.
  std::vector<std::string_view> families() const;
};

}  // namespace taut::builder

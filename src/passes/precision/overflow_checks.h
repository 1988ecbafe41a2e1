// Which roundings to float16 a run must check.
#pragma once

#include <unordered_set>

#include "passes/passes.h"

namespace taut::passes {

/// The casts whose results, perhaps moved or padded, make up a float16 value.
Values casts_behind(Value half);
/// Those of them that are from float32.
Values narrowing_casts(Value operand);

class OverflowChecks {
 public:
  /// The nodes that `forced` sets to fp16 get none.
  OverflowChecks(const Graph& graph, const std::function<bool(Value)>& is_stored_in_half,
                 const std::vector<PrecisionOverride>& forced);

  /// For a float32 value that is about to be rounded. None if it is known to fit.
  std::optional<op::CheckOverflow> check_of(Value value) const;
  /// Whether it narrows a contraction's operand. Any other cast is the network's own, and gives
  /// infinities as the network defines it.
  bool is_narrowing(Value cast) const { return narrowing_.contains(cast); }

 private:
  bool fits(Value value) const;
  bool is_saturating(Value value) const;
  bool fits_by_operands(Value value) const;
  bool may_be_infinite(Value value) const;

  std::unordered_set<Value> unchecked_, infinite_, narrowing_;
  std::unordered_set<Value> stored_;  ///< In float16, so they fit, or the run has failed already.
};

}  // namespace taut::passes

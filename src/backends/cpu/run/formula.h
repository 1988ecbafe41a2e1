#pragma once

#include "shape/dim.h"

namespace taut::cpu {

/// An expression of loop variables, in a form that is quick to evaluate.
class Formula {
 public:
  Formula() = default;
  /// `slot_of` says where a variable's value is kept, by the variable's number.
  Formula(Dim value, const std::function<int(int64_t)>& slot_of);

  int64_t operator()(const int64_t* variables) const {
    int64_t total = offset_;
    for (const auto& [slot, coefficient] : linear_) total += coefficient * variables[slot];
    return others_.empty() ? total : total + other_terms(variables);
  }

 private:
  struct Factor {
    Atom::Kind kind;
    int slot;
    std::vector<Formula> operands;
  };

  int64_t other_terms(const int64_t* variables) const;

  int64_t offset_ = 0;
  std::vector<std::pair<int, int64_t>> linear_;
  std::vector<std::pair<int64_t, std::vector<Factor>>> others_;
};

}  // namespace taut::cpu

#pragma once

#include <span>
#include <unordered_map>

#include "shape/dim.h"

namespace taut::cpu {

/// An expression of loop variables, in a form that is quick to evaluate.
class Formula {
 public:
  using SlotOf = std::function<int(int64_t)>;

  Formula() = default;
  /// `slot_of` says where a variable's value is kept, by the variable's number.
  Formula(Dim value, const SlotOf& slot_of);

  int64_t operator()(const int64_t* variables) const {
    return shared_.empty() ? sum(variables, nullptr) : with_shared(variables);
  }

  bool can_sweep() const { return shared_.empty(); }
  /// Its values as the variable in `slot` counts up from where it is. The variable is restored.
  void sweep(int64_t* variables, int slot, std::span<int64_t> values) const;

 private:
  static constexpr int64_t kLongestSweep = 256;
  using Numbers = std::unordered_map<const Atom*, int>;

  /// A variable, a shared part, or an operation.
  struct Factor {
    Atom::Kind kind;
    int slot;
    std::vector<Formula> operands;

    int64_t operator()(const int64_t* variables, const int64_t* shared) const;
    bool mentions(int variable) const;
    void sweep(const int64_t* variables, int variable, int64_t* values, int64_t count) const;
  };

  static Factor operation(const Atom* atom, const SlotOf& slot_of, const Numbers& shared);
  void read(const Dim& value, const SlotOf& slot_of, const Numbers& shared);

  int64_t sum(const int64_t* variables, const int64_t* shared) const {
    int64_t total = offset_;
    for (const auto& [slot, coefficient] : linear_) total += coefficient * variables[slot];
    return others_.empty() ? total : total + other_terms(variables, shared);
  }
  int64_t other_terms(const int64_t* variables, const int64_t* shared) const;
  int64_t with_shared(const int64_t* variables) const;
  // These are for a formula with no shared parts.
  bool mentions(int slot) const;
  void sweep_in_vectors(const int64_t* variables, int slot, int64_t* values, int64_t count) const;

  int64_t offset_ = 0;
  std::vector<std::pair<int, int64_t>> linear_;
  std::vector<std::pair<int64_t, std::vector<Factor>>> others_;
  std::vector<Factor> shared_;  ///< The long atoms, each of which is computed once, in this order.
};

}  // namespace taut::cpu

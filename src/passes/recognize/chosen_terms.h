// Computes the terms of a sum over experts for the chosen experts alone.
#pragma once

#include "passes/recognize/expert_terms.h"

namespace taut::passes {

class ChosenTerms {
 public:
  explicit ChosenTerms(const Routing& routing) : routing_(routing), chosen_(routing.chosen()) {}

  /// Adds nodes that give the term as [tokens, choices, width], or as what broadcasts to that. Null
  /// if the experts differ in more than their constants.
  Value compute(const ExpertTerm& given);
  /// All the matmul's columns.
  Value multiply(const ExpertMatmul& matmul);
  bool has_multiplied() const { return !products_.empty(); }

 private:
  Value derive(const ExpertTerm& term);
  /// From a tensor that is computed as before.
  Value read(const Element& element, const Dim& width) const;
  Value stack_constants(const ExpertTerm& term) const;
  /// As [experts, N, K].
  Value stack_weights(const ExpertMatmul& matmul) const;

  const Routing& routing_;
  Value chosen_;
  std::vector<std::pair<ExpertTerm, Value>> computed_;
  std::vector<std::pair<ExpertMatmul, Value>> products_;
  int visited_ = 0;
};

}  // namespace taut::passes

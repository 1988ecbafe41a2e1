// The terms of a sum over experts, followed back through the nodes that compute them.
#pragma once

#include "passes/recognize/expert_routing.h"

namespace taut::passes {

/// A number for each token, expert and column. It is one element whose index may mention the
/// routing's expert or, where each expert has nodes of its own, an element for each.
struct ExpertTerm {
  std::vector<Element> elements;
  Dim width;  ///< The number of columns.

  bool operator==(const ExpertTerm&) const = default;

  bool is_unrolled() const { return elements.size() > 1; }
  const Element& first() const { return elements[0]; }
  Value value() const { return first().value; }
  /// Whether all its nodes are the same function or the same cast.
  bool is_elementwise() const;
  ExpertTerm operand(int position) const;
};

bool mentions(const Dims& index, const Dim& variable);

/// The same term beyond views, stacks and the gathers of an expert's tokens.
ExpertTerm find_source(const Routing& routing, ExpertTerm term);
bool depends_on_expert(const Routing& routing, const ExpertTerm& term);

/// A term that is some columns of a matmul with constant weights for each expert.
struct ExpertMatmul {
  ExpertTerm left;
  /// [K, N] for each expert, or one constant: [K, experts * N], or [experts..., K, N].
  Values weights;
  int64_t columns = 0;          ///< N.
  int64_t start = 0, step = 1;  ///< The term's columns among those.
};

std::optional<ExpertMatmul> match_expert_matmul(const Routing& routing, const ExpertTerm& term);

/// The number that fills the value, if it is a view of a constant that holds no other.
std::optional<double> fill_of(Value value);

/// If the term scatters a score for each of a token's choices over a constant: that score.
std::optional<Element> match_scattered_score(const Routing& routing, const ExpertTerm& term);

/// If the term adds up one-hot vectors over a token's choices, perhaps scaled: the vector of the
/// routing's choice, which is zero for every other expert.
std::optional<ExpertTerm> match_one_hot_sum(const Routing& routing, const ExpertTerm& term);

/// Whether the term is zero for each expert that a token has not chosen, given finite factors.
bool is_zero_unless_chosen(const Routing& routing, const ExpertTerm& term);

}  // namespace taut::passes

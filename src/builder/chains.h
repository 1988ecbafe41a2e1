// Chains (ir/chain.h) as the builder proposes, joins and describes them.
#pragma once

#include <set>

#include "builder/target.h"

namespace taut::builder {

/// Those that the target has kernels for, ordered by their last links. No two share a link. The
/// links of the `rejected` are left to other chains.
std::vector<ir::Chain> find_chains(const ir::Graph& fused, const Target& target,
                                   const std::set<ir::Chain>& rejected = {});

/// A copy of the graph in which each chain is one node, in the place of its last link.
std::unique_ptr<ir::Graph> join_chains(const ir::Graph& fused,
                                       const std::vector<ir::Chain>& chains);

/// The nodes that `join_chains` has made, in order.
std::vector<ir::Node*> chain_nodes(const ir::Graph& joined);

/// A chain's buffers are its operands, its results, and then its intermediates, which only its
/// links read. So a variant that needs an intermediate in memory has it as a scratch buffer.
ir::Values intermediates_of(const ir::op::Fusion& chain);

struct Link {
  Problem problem;
  std::vector<int> buffers;  ///< The chain's numbers for its operands and its results.

  /// One of its nests, with the chain's numbers.
  loop::Nest renumbered(loop::Nest nest) const;
  /// Whether all its operands but this one are weights.
  bool reads_only_weights_beside(int operand) const;
};

std::vector<Link> links_of(const Problem& chain);

/// For a chain of two kernels that hardly affect each other: the pairs of their candidates' numbers
/// in which at most one departs from its likeliest.
std::vector<std::pair<int, int>> one_at_a_time(int firsts, int lasts);

}  // namespace taut::builder

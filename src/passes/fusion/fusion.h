// Fusion, in three passes: `partition`, `choose_storage_types` and `outline`. The first two only
// return decisions, and the graph stays as it is. So one graph can be outlined with several
// partitions, and the results compared.
#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "passes/passes.h"

namespace taut::passes {

/// A value that a group stores into a larger buffer: an operand of a concatenation, or the update
/// of a state.
struct Part {
  Value whole;  ///< The `concat` or `place` node.
  Value value;
  Dims starts;  ///< Of the value in the whole.
  Dims index;   ///< Into the value, at one point of the group's domain.
};

/// Nodes that run as one kernel.
struct FusionGroup {
  Dims domain;
  Values members = {};
  std::vector<Part> parts = {};
  Value skipped_rows = {};  ///< Null, or as `ir::skipped_rows_of` has it.
  bool is_cropped = false;  ///< Whether the indices of its members and parts may be out of range.
};

struct Membership {
  int group = 0;
  Dims index;  ///< Of the element that the group computes at one point of its domain.
};

/// A value that is no member of any group is an input or a constant, or is recomputed by each group
/// that needs it. A concatenation that other groups store as parts has a group with no kernel.
struct FusionGroups {
  std::vector<FusionGroup> groups;  ///< In an order in which they can run.
  std::unordered_map<Value, Membership> members;
  std::unordered_set<Value> wholes;  ///< The members that are stored as parts, and not computed.
};

/// The nodes of attention biases that the attention kernels compute score by score, so that no
/// tensor of queries by keys is stored only to be added.
std::unordered_set<Value> find_score_regions(const Graph& graph);

/// Decides which nodes run together. The graph's layouts must have been assigned. The values in
/// `recomputed` join no group. With `crops_stores`, a convolution's epilogue goes on past the crop
/// of a pixel shuffle, as in a transposed convolution.
FusionGroups partition(const Graph& graph, const std::unordered_set<Value>& recomputed = {},
                       bool crops_stores = false);

/// The nodes that matmuls of few rows compute for themselves, as their left operands. In
/// `partition` they have groups of their own.
std::unordered_set<Value> find_prologues(const Graph& graph, const FusionGroups& partition);

/// Where a norm that could be deferred is also a residual: the nodes that scale and shift it on the
/// way, which the matmul that adds it computes for itself.
std::unordered_set<Value> find_residual_affines(const Graph& graph);

/// Gives `skipped_rows` to the groups that work on packed tokens.
void mark_packed_groups(FusionGroups& partition);

/// Joins small elementwise groups that follow each other and are independent. That leaves some
/// groups empty.
void merge_siblings(FusionGroups& partition);

/// What lies in memory, and how it gets there.
struct StorageTypes {
  /// The element type of each value that is in memory: the inputs, the constants that are not part
  /// of a kernel's code, and the members that leave their groups.
  std::unordered_map<Value, DataType> types;
  /// The graph's casts to 16 bits that Taut added. Each may share its rounding with a store.
  std::unordered_set<Value> narrowing_casts;
  /// For the values that must be checked before they are rounded to float16.
  std::unordered_map<Value, op::CheckOverflow> checks;
  /// The norms that look for infinities in their operand, in place of a check where it is stored.
  std::unordered_set<Value> checking_norms;
  /// The norms that store only their statistics, and whether anything but a matmul reads each.
  std::unordered_map<Value, bool> deferred_norms;
  /// The matmuls that read the operand of such a norm, each with that norm.
  std::unordered_map<Value, Value> scaled_matmuls;
  /// The outputs for which `op::Destination::allows_half_temporary` holds.
  std::unordered_set<Value> half_safe_outputs;
};

/// With `half`, float32 values that pass between groups are stored in that type where it is safe.
/// What is rounded to float16 is checked for overflow, except in the nodes that `forced` sets to
/// it.
StorageTypes choose_storage_types(const Graph& graph, const FusionGroups& partition,
                                  std::optional<DataType> half,
                                  const std::vector<PrecisionOverride>& forced = {});

/// Checks the casts to float16 that make an output, if it has a name in `names`.
void check_narrowed_outputs(const Graph& graph, const std::map<int, std::string>& names,
                            const std::vector<PrecisionOverride>& forced, StorageTypes& storage);

/// For a target whose checks take any infinity for an overflow. Where a norm reads a matmul's or a
/// convolution's result, as in a transformer's residual stream, the norm does that result's check.
void move_checks_to_norms(const FusionGroups& partition, StorageTypes& storage);

/// Makes the matmuls that read a norm apply it to their results, where that is as accurate.
void defer_norms(const Graph& graph, const FusionGroups& partition, StorageTypes& storage);

/// Returns a graph of inputs, constants, allocations, and a fusion for each group.
std::unique_ptr<Graph> outline(const Graph& graph, const FusionGroups& partition,
                               const StorageTypes& storage);

}  // namespace taut::passes

// When a language model decodes, a norm or a gate of one row takes no time, but its launch keeps
// the memory idle between two matmuls. So it becomes the prologue of the matmul that reads it,
// where each block computes the row for itself.
#include "ir/views.h"
#include "passes/fusion/fusion.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

constexpr int64_t kMostPrologueRows = 4;
constexpr int64_t kShortestPrologueRow = 256, kMostPrologueElements = 16384;

/// The value whose rows are those of the left operand, if the matmul has few.
Value few_rows_of(Value dot) {
  if (!ir::is_any<op::Dot>(dot) || !is_half(dot.operand(0).element()) ||
      dot.operand(1).rank() != 2 || !(is_constant(dot.operand(1)) || find_packed_weights(dot)))
    return {};
  const ir::DotSizes sizes = dot_sizes(dot);
  if (optimum(sizes.m) > kMostPrologueRows || sizes.k.min() < kShortestPrologueRow ||
      optimum(sizes.m * sizes.k) > kMostPrologueElements)
    return {};
  Value rows = dot.operand(0);
  while (rows.uses() == 1 && ir::is_any<op::Reshape>(rows)) rows = rows.operand();
  return rows.uses() == 1 && !is_view(rows) && rows.rank() > 0 && rows.size(-1) == sizes.k
             ? rows
             : Value();
}

/// Whether a block can compute it within one row.
bool stays_in_row(Value value) {
  const Axes last{value.rank() - 1};
  if (const auto* norm = value.as<op::Normalize>()) return norm->axes == last;
  if (const auto* reduce = value.as<op::Reduce>()) return reduce->axes == last;
  return is_view(value) || ir::is_any<op::Map, op::Cast, op::KeepFp32>(value);
}

/// The group of `rows` with all that it computes inline, or nothing if anything else needs a part
/// of it.
Values as_prologue(Value rows, const FusionGroups& partition) {
  const auto own = partition.members.find(rows);
  if (own == partition.members.end()) return {};
  const FusionGroup& group = partition.groups[own->second.group];
  if (!group.parts.empty() || group.domain != rows.shape() ||
      own->second.index != index_variables(group.domain))
    return {};
  Values found{rows};
  std::unordered_map<Value, int> uses{{rows, 1}};
  for (std::size_t next = 0; next < found.size(); ++next) {
    if (!stays_in_row(found[next])) return {};
    for (const Value operand : Values(found[next].node().operands)) {
      const auto member = partition.members.find(operand);
      const bool is_loaded = member != partition.members.end()
                                 ? member->second.group != own->second.group
                                 : operand.node().operands.empty();
      if (!is_loaded && uses[operand]++ == 0) found.push_back(operand);
    }
  }
  const auto is_private = [&](Value member) { return uses[member] == member.uses(); };
  const auto shows_member = [&](Value view) { return contains(group.members, view_base(view)); };
  const bool is_alone =
      std::ranges::all_of(group.members, is_private) &&
      std::ranges::all_of(found, [&](Value x) { return !shows_member(x) || is_private(x); });
  return is_alone ? found : Values();
}

}  // namespace

std::unordered_set<Value> find_prologues(const Graph& graph, const FusionGroups& partition) {
  std::unordered_set<Value> found;
  for (const auto& node : graph.nodes()) {
    const Value rows = few_rows_of(node->result());
    for (const Value value : rows ? as_prologue(rows, partition) : Values()) {
      if (!is_view(value)) found.insert(value);
    }
  }
  return found;
}

}  // namespace taut::passes

// Horizontal fusion. A small elementwise kernel takes as long as its launch, so neighbours that do
// not depend on each other become one: in a decoder, the rotary embeddings of the queries and the
// keys, and the append of the values.
#include "ir/views.h"
#include "passes/fusion/fusion.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

constexpr int64_t kMostSiblingElements = 1 << 16;
constexpr int64_t kMostRepeats = 8;
constexpr std::size_t kMostSiblingValues = 96;

/// All that a group computes or loads, up to the values in memory.
std::unordered_set<Value> values_used_by(int number, const FusionGroups& partition) {
  const FusionGroup& group = partition.groups[number];
  Values pending = concatenated(
      group.members, transformed(group.parts, [](const Part& part) { return part.value; }));
  std::unordered_set<Value> used;
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    const auto member = partition.members.find(value);
    if (used.insert(value).second &&
        (member == partition.members.end() || member->second.group == number))
      pending = concatenated(std::move(pending), value.node().operands);
  }
  return used;
}

/// A gather or a check keeps its step, so that a run can tell what has failed.
bool can_be_sibling(int number, const FusionGroups& partition) {
  const FusionGroup& group = partition.groups[number];
  if (group.members.empty() || optimum(product(group.domain)) > kMostSiblingElements) return false;
  const auto is_plain = [&](Value x) {
    const auto member = partition.members.find(x);
    if (member == partition.members.end()) return !ir::is_any<op::Gather>(x);
    if (member->second.group != number) return true;
    if (ir::is_any<op::Place>(x)) return !overwrites_state(x);
    return !partition.wholes.contains(x) && !ir::is_any<op::CheckOverflow>(x) &&
           (is_elementwise(x) || ir::is_any<op::Concat>(x));
  };
  return std::ranges::all_of(values_used_by(number, partition), is_plain);
}

/// Whether `reader` uses a result of `writer`, or a state that it appends to.
bool uses_result(int reader, int writer, const FusionGroups& partition) {
  const std::unordered_set<Value> used = values_used_by(reader, partition);
  return used.size() > kMostSiblingValues ||
         std::ranges::any_of(partition.groups[writer].members, [&](Value x) {
           return used.contains(x) || (ir::is_any<op::Place>(x) && used.contains(x.operand()));
         });
}

/// The point of the smaller domain for each point of the larger. They may differ along an outer
/// axis, such as that of the heads. The smaller group then does its work several times, and stores
/// the same values.
std::optional<Bindings> points_within(const Dims& smaller, const Dims& larger) {
  if (smaller.size() != larger.size()) return std::nullopt;
  const Dims own = index_variables(smaller);
  const Dims other = index_variables(larger);
  Bindings points;
  int64_t repeats = 1;
  for (int axis = 0; axis < length(smaller); ++axis) {
    if (smaller[axis] == larger[axis]) continue;
    const int64_t few = smaller[axis].constant().value_or(0);
    const int64_t many = larger[axis].constant().value_or(0);
    if (axis + 1 == length(smaller) || few == 0 || many == 0 || many % few != 0 ||
        many / few * repeats > kMostRepeats)
      return std::nullopt;
    repeats *= many / few;
    if (few > 1) points.emplace_back(own[axis], other[axis] / (many / few));
  }
  return points;
}

/// Leaves the group empty.
bool move_into(int from, int to, FusionGroups& partition) {
  FusionGroup& source = partition.groups[from];
  FusionGroup& target = partition.groups[to];
  const std::optional<Bindings> points = points_within(source.domain, target.domain);
  if (!points) return false;
  const auto moved = [&](const Dims& index) {
    return transformed(index, [&](Dim x) { return substitute(x, *points); });
  };
  for (const Value member : std::exchange(source.members, {})) {
    partition.members[member] = {to, moved(partition.members[member].index)};
    target.members.push_back(member);
  }
  for (const Part& part : std::exchange(source.parts, {}))
    target.parts.push_back({part.whole, part.value, part.starts, moved(part.index)});
  return true;
}

}  // namespace

void merge_siblings(FusionGroups& partition) {
  std::vector<FusionGroup>& groups = partition.groups;
  for (int later = 1, earlier = 0; later < length(groups); ++later) {
    const bool may_merge = groups[earlier].skipped_rows == groups[later].skipped_rows &&
                           can_be_sibling(earlier, partition) && can_be_sibling(later, partition) &&
                           !uses_result(later, earlier, partition) &&
                           !uses_result(earlier, later, partition);
    if (may_merge && move_into(later, earlier, partition)) continue;
    if (may_merge) move_into(earlier, later, partition);
    earlier = later;
  }
}

}  // namespace taut::passes

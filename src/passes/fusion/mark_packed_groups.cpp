// Packed tokens flow from the matmuls that feed a packed attention, through every group that reads
// them, up to the gathers that unpack them.
#include "ir/fusion.h"
#include "passes/fusion/fusion.h"

namespace taut::passes {
namespace {

/// The other groups that a group reads, other than by a gather.
std::vector<int> sources_of(int number, const FusionGroups& partition) {
  const FusionGroup& group = partition.groups[number];
  Values pending = concatenated(
      group.members, transformed(group.parts, [](const Part& part) { return part.value; }));
  std::unordered_set<Value> seen;
  std::vector<int> sources;
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    const auto member = partition.members.find(value);
    if (member != partition.members.end() && member->second.group != number) {
      find_or_add(sources, member->second.group);
    } else if (!ir::is_any<op::Gather>(value)) {
      pending = concatenated(std::move(pending), value.node().operands);
    }
  }
  return sources;
}

bool is_packed_attention(Value value) {
  return ir::is_any<op::Attention>(value) &&
         op::Attention::is_packed(length(value.node().operands));
}

}  // namespace

void mark_packed_groups(FusionGroups& partition) {
  std::vector<FusionGroup>& groups = partition.groups;
  Values attentions(groups.size());  // for each group, one whose tokens it works on
  for (const auto& [value, membership] : partition.members) {
    if (is_packed_attention(value)) attentions[membership.group] = value;
  }
  if (std::ranges::none_of(attentions, is_packed_attention)) return;
  const auto skipped_of = [](Value attention) {
    return attention.operand(op::Attention::kSkipped);
  };

  // A matmul that runs before the count is known computes all its rows.
  for (const Value attention : Values(attentions)) {
    for (int i = 0; attention && i < op::Attention::kBias; ++i) {
      const auto source = partition.members.find(view_base(attention.operand(i)));
      if (source == partition.members.end()) continue;
      const int group = source->second.group;
      if (ir::is_any<op::Dot>(groups[group].members[0]) &&
          partition.members.at(skipped_of(attention)).group < group)
        attentions[group] = attention;
    }
  }
  for (int number = 0; number < length(groups); ++number) {
    for (const int source : sources_of(number, partition)) {
      if (!attentions[number]) attentions[number] = attentions[source];
    }
    const Value attention = attentions[number];
    if (!attention) continue;
    const auto has_tokens_outermost = [&](Value x) {
      return ir::outermost_size(x.type()) == attention.size(2);
    };
    FusionGroup& group = groups[number];
    if (std::ranges::all_of(group.members, has_tokens_outermost) &&
        std::ranges::all_of(group.parts, has_tokens_outermost, &Part::whole))
      group.skipped_rows = skipped_of(attention);
  }
}

}  // namespace taut::passes

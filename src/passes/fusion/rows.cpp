#include "passes/fusion/rows.h"

#include "ir/views.h"

namespace taut::passes {
namespace {

/// Nothing if it could be any element. In a concatenation, it may lie outside the operand.
std::optional<Dims> index_into(Value value, int operand, Dims index) {
  const Values& operands = value.node().operands;
  if (is_view(value)) return operand_index(value, index);
  if (is_elementwise(value)) return ir::repeated_index(index, operands[operand].shape());
  const auto* concat = value.as<op::Concat>();
  if (concat == nullptr) return std::nullopt;
  for (const Value earlier : sublist(operands, 0, operand))
    index[concat->axis] = index[concat->axis] - earlier.size(concat->axis);
  return index;
}

}  // namespace

bool stays_in_row(const FusionGroups& partition, int group, const Dims& columns, Value value,
                  std::optional<Dims> index) {
  if (const auto found = partition.members.find(value); found != partition.members.end()) {
    const Membership& member = found->second;
    const auto is_kept = [&](int axis) {
      return (*index)[axis] == member.index[axis] || contains(columns, member.index[axis]);
    };
    return member.group != group ||
           (index && std::ranges::all_of(axis_range(0, value.rank()), is_kept));
  }
  return std::ranges::all_of(axis_range(0, length(value.node().operands)), [&](int i) {
    return stays_in_row(partition, group, columns, value.operand(i),
                        index ? index_into(value, i, *index) : std::nullopt);
  });
}

}  // namespace taut::passes

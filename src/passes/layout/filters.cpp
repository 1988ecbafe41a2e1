#include "passes/layout/filters.h"

#include <unordered_map>

namespace taut::passes {

bool has_own_filters(Value image) {
  constexpr int kMostNodes = 16;
  std::unordered_map<Value, int> uses{{image, 1}};
  for (Values pending{image}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    const auto* conv = value.as<op::Conv>();
    if (value.shape() != image.shape() || length(uses) > kMostNodes) return false;
    if (conv != nullptr && conv->groups == 1 && is_constant(value.operand(1))) continue;
    if (!ir::is_any<op::Map, op::Cast, op::Saturate, op::KeepFp32>(value)) return false;
    for (const Value operand : value.node().operands) {
      if (!is_constant(operand) && ++uses[operand] == 1) pending.push_back(operand);
    }
  }
  return std::ranges::all_of(uses, [](const auto& use) { return use.first.uses() == use.second; });
}

Value with_other_filters(Value image, const std::function<Value(Value, int)>& change) {
  std::unordered_map<Value, Value> done;
  const std::function<Value(Value)> changed = [&](Value value) {
    if (is_constant(value))
      return value.rank() == 0 || value.size(1) == 1 ? value : change(value, 1);
    if (const auto known = done.find(value); known != done.end()) return known->second;
    const Values operands = ir::is_any<op::Conv>(value)
                                ? Values{value.operand(0), change(value.operand(1), 0)}
                                : transformed(value.node().operands, changed);
    return done[value] = rebuild(value, operands);
  };
  return changed(image);
}

}  // namespace taut::passes

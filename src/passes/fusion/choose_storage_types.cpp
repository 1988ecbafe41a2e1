// Kernels compute in float32, so a value is rounded to 16 bits only where it leaves its group, or
// where a contraction reads it.
#include "passes/fusion/fusion.h"
#include "passes/precision/overflow_checks.h"
#include "passes/precision/ranges.h"
#include "passes/quantization/fusion_rules.h"

namespace taut::passes {
namespace {

using ValueSet = std::unordered_set<Value>;

/// The members that another group reads, perhaps through nodes that it recomputes.
ValueSet find_shared_members(const FusionGroups& partition) {
  ValueSet shared;
  for (int number = 0; const FusionGroup& group : partition.groups) {
    Values pending = transformed(group.parts, [](const Part& part) { return part.value; });
    for (const Value member : group.members) {
      if (!partition.wholes.contains(member))
        pending = concatenated(std::move(pending), member.node().operands);
    }
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      const auto member = partition.members.find(value);
      if (member == partition.members.end()) {
        pending = concatenated(std::move(pending), value.node().operands);
      } else if (member->second.group != number) {
        shared.insert(value);
      }
    }
    ++number;
  }
  return shared;
}

/// Those in memory whose type is fixed: by the caller, by an opaque anchor, or because they are
/// scales.
ValueSet find_fixed_types(const Graph& graph) {
  ValueSet fixed = find_scalar_scales(graph);
  for (const ir::Output& output : graph.outputs()) fixed.insert(output.value);
  for (const Value value : values_of(graph)) {
    if (ir::is_any<op::Input, op::Place>(value) || is_opaque(value)) fixed.insert(value);
  }
  return fixed;
}

bool is_rounding(Value value, DataType half) {
  return ir::is_any<op::Cast>(value) && value.element() == half &&
         value.operand().element() == DataType::float32;
}

void add_overflow_checks(const Graph& graph, const FusionGroups& partition,
                         const std::vector<PrecisionOverride>& forced, StorageTypes& storage) {
  const auto is_stored_in_half = [&](Value x) {
    const auto found = storage.types.find(x);
    return found != storage.types.end() && found->second == DataType::float16 && !is_constant(x);
  };
  const OverflowChecks checks(graph, is_stored_in_half, forced);
  const auto add = [&](Value rounded) {
    const auto check = checks.check_of(rounded);
    if (check && rounded.element() == DataType::float32) storage.checks[rounded] = *check;
  };
  std::erase_if(storage.narrowing_casts, [&](Value cast) { return !checks.is_narrowing(cast); });
  for (const Value cast : storage.narrowing_casts) add(cast.operand());
  for (const FusionGroup& group : partition.groups) {
    for (const Value member : group.members) {
      if (is_stored_in_half(member) && !partition.wholes.contains(member)) add(member);
    }
    for (const Part& part : group.parts) {
      if (is_stored_in_half(part.whole)) add(part.value);
    }
  }
}

}  // namespace

StorageTypes choose_storage_types(const Graph& graph, const FusionGroups& partition,
                                  std::optional<DataType> half,
                                  const std::vector<PrecisionOverride>& forced) {
  const ValueSet shared = find_shared_members(partition);
  const ValueSet fixed = find_fixed_types(graph);
  const auto ranges = half ? std::optional(Ranges(graph, *half)) : std::nullopt;
  const auto fits_half = [&](Value value) {
    return ranges && value.element() == DataType::float32 && ranges->may_narrow_storage(value);
  };
  StorageTypes storage;
  for (const Value value : values_of(graph)) {
    if (fixed.contains(value)) {
      storage.types[value] = value.element();
    } else if (shared.contains(value) || (is_constant(value) && !is_scalar(value))) {
      storage.types[value] = fits_half(value) ? *half : value.element();
    }
    if (half && is_rounding(value, *half)) storage.narrowing_casts.insert(value);
  }
  for (const ir::Output& output : graph.outputs()) {
    if (output.value.is(Function::copy) && fits_half(view_base(output.value.operand())))
      storage.half_safe_outputs.insert(output.value);
  }
  if (half == DataType::float16) add_overflow_checks(graph, partition, forced, storage);
  return storage;
}

void check_narrowed_outputs(const Graph& graph, const std::map<int, std::string>& names,
                            const std::vector<PrecisionOverride>& forced, StorageTypes& storage) {
  if (names.empty()) return;
  const OverflowChecks checks(
      graph, [](Value) { return false; }, forced);
  for (const auto& [position, name] : names) {
    for (const Value cast : casts_behind(graph.outputs()[position].value)) {
      if (!is_real(cast.operand().element()) || !checks.check_of(cast.operand())) continue;
      storage.narrowing_casts.insert(cast);
      const op::CheckOverflow exact{.allows_infinity = true};
      storage.checks.try_emplace(cast.operand(), exact).first->second.port = name;
    }
  }
}

}  // namespace taut::passes

#include "builder/faults.h"

#include <unordered_set>

#include "codegen/lower.h"
#include "ir/match.h"

namespace taut::builder {
namespace {

/// The values that depend on the contents of the inputs, and not only on their shapes.
using DataValues = std::unordered_set<ir::Value>;

bool reads_data(const ir::Values& operands, const DataValues& data) {
  return std::ranges::any_of(operands, [&](ir::Value x) { return data.contains(x); });
}

void spread_data(ir::Node& node, DataValues& data) {
  if (!reads_data(node.operands, data)) return;
  for (const ir::Value result : node.all_results()) data.insert(result);
}

/// A library may round a float32 result to float16 on its way, which is then checked.
bool has_half_temporary(const ir::op::Fusion& fusion) {
  const ir::Value contraction = codegen::find_contraction(fusion);
  return contraction && contraction.operand().element() == DataType::float16 &&
         std::ranges::any_of(fusion.destinations, &ir::op::Destination::allows_half_temporary);
}

plan::FaultCause fault_cause_of(const ir::op::Fusion& fusion, const ir::Values& operands,
                                DataValues& data) {
  if (has_half_temporary(fusion)) return plan::FaultCause::data;
  for (int i = 0; const ir::Value input : fusion.region->inputs()) {
    if (data.contains(operands[i++])) data.insert(input);
  }
  plan::FaultCause cause = plan::FaultCause::none;
  for (const auto& node : fusion.region->nodes()) {
    if (const auto* link = std::get_if<ir::op::Fusion>(&node->op))
      cause = std::max(cause, fault_cause_of(*link, node->operands, data));
    spread_data(*node, data);
    if (!ir::is_any<ir::op::Gather, ir::op::CheckOverflow>(node->result())) continue;
    const int first_checked = ir::is_any<ir::op::Gather>(node->result()) ? 1 : 0;
    if (reads_data(sublist(node->operands, first_checked, length(node->operands)), data))
      return plan::FaultCause::data;
    cause = std::max(cause, plan::FaultCause::shapes);
  }
  return cause;
}

}  // namespace

plan::FaultCause find_fault_cause(const ir::Graph& fused) {
  DataValues data(fused.inputs().begin(), fused.inputs().end());
  plan::FaultCause cause = plan::FaultCause::none;
  for (const auto& node : fused.nodes()) {
    if (const auto* fusion = std::get_if<ir::op::Fusion>(&node->op))
      cause = std::max(cause, fault_cause_of(*fusion, node->operands, data));
    spread_data(*node, data);
  }
  return cause;
}

void note_checks(const ir::Graph& region, plan::Task& task) {
  for (const auto& node : region.nodes()) {
    if (const auto* link = std::get_if<ir::op::Fusion>(&node->op)) note_checks(*link->region, task);
    const auto* check = std::get_if<ir::op::CheckOverflow>(&node->op);
    if (check == nullptr) continue;
    if (!check->port.empty()) find_or_add(task.checked_ports, check->port);
    if (!check->is_of_operand || task.checked_buffer >= 0 || task.is_chain) continue;
    ir::Value source = node->operands[0];
    while (!ir::is_any<ir::op::Input>(source)) source = source.operand();  // views and a cast
    task.checked_buffer =
        task.reads[std::ranges::find(region.inputs(), source) - region.inputs().begin()];
  }
}

}  // namespace taut::builder

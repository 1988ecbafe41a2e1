#include "codegen/anchors.h"

#include "ir/match.h"
#include "ir/views.h"

namespace taut::codegen {

namespace op = ir::op;
using ir::Value;

Value find_anchor(const op::Fusion& fusion) {
  for (const auto& node : fusion.region->nodes()) {
    if (is_contraction(node->result()) || is_opaque(node->result())) return node->result();
  }
  return {};
}

Value find_contraction(const op::Fusion& fusion) {
  const Value anchor = find_anchor(fusion);
  return is_contraction(anchor) ? anchor : Value();
}

Value find_pool(const op::Fusion& fusion) {
  for (const auto& node : fusion.region->nodes()) {
    if (ir::is_any<op::WindowReduce>(node->result())) return node->result();
  }
  return {};
}

bool has_reduction(const op::Fusion& fusion) {
  return std::ranges::any_of(fusion.region->nodes(), [](const auto& node) {
    return ir::is_any<op::Reduce, op::WindowReduce>(node->result());
  });
}

Value find_prologue(Value contraction) {
  if (!ir::is_any<op::Dot>(contraction)) return {};
  const Value left = view_base(contraction.operand(0));
  return ir::is_any<op::Input>(left) ? Value() : left;
}

int operand_scratch_buffers(Value contraction) {
  return (find_prologue(contraction) ? 1 : 0) + (find_packed_weights(contraction) ? 1 : 0);
}

int buffer_of(Value operand) {
  const ir::Values& inputs = operand.graph().inputs();
  const Value base = view_base(operand);
  if (const auto found = std::ranges::find(inputs, base); found != inputs.end())
    return static_cast<int>(found - inputs.begin());
  const int first_scratch = length(inputs) + length(operand.graph().outputs());
  for (const auto& node : operand.graph().nodes()) {
    const Value prologue = find_prologue(node->result());
    if (prologue == base) return first_scratch;
    if (prologue && find_packed_weights(node->result()) == base) return first_scratch + 1;
  }
  invariant(ir::is_any<op::Unpack>(base),
            "an anchor's operand is an input, or has a scratch buffer");
  return first_scratch;
}

}  // namespace taut::codegen

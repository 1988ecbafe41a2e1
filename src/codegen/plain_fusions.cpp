#include "codegen/plain_fusions.h"

#include "ir/match.h"
#include "ir/views.h"

namespace taut::codegen {

ir::Value sole_operation(const ir::op::Fusion& fusion) {
  const ir::Graph& region = *fusion.region;
  if (region.inputs().size() != 1 || region.outputs().size() != 1) return {};
  ir::Value x = skip_float_casts(region.outputs()[0].value);
  while (ir::is_any<ir::op::CheckOverflow, ir::op::Reshape>(x)) x = skip_float_casts(x.operand());
  return x;
}

std::optional<Dim> input_position(ir::Value value, Dims index) {
  const auto widens = [](ir::Value x) {
    return ir::is_any<ir::op::Cast>(x) && x.element() == DataType::float32 &&
           is_half(x.operand().element());
  };
  for (; is_view(value) || widens(value); value = value.operand()) {
    if (is_view(value)) index = ir::operand_index(value, index);
  }
  return ir::is_any<ir::op::Input>(value) ? std::optional(value.type().offset(index))
                                          : std::nullopt;
}

}  // namespace taut::codegen

#include "codegen/traffic.h"

#include <unordered_map>

#include "ir/match.h"
#include "ir/views.h"

namespace taut::codegen {

Dim least_bytes(const ir::op::Fusion& fusion, const Bindings& sizes) {
  const auto amount = [&](Dim count) { return optimum(substitute(count, sizes)); };
  const ir::Graph& region = *fusion.region;
  std::unordered_map<ir::Value, Dim> needed;  // elements
  Dim bits = 0;
  for (const ir::Output& output : region.outputs()) {
    needed[output.value] = output.value.type().count();
    bits = bits + needed[output.value] * element_bits(output.value.element());
  }
  for (int i = length(region.nodes()) - 1; i >= 0; --i) {
    const ir::Value result = region.nodes()[i]->result();
    const bool reads_one_for_one = is_view(result) || is_elementwise(result) ||
                                   ir::is_any<ir::op::Gather, ir::op::CheckOverflow>(result);
    for (const ir::Value operand : result.node().operands) {
      const Dim all = operand.type().count();
      const Dim some = reads_one_for_one ? needed[operand] + needed[result] : all;
      needed[operand] = some != all && amount(some) < amount(all) ? some : all;
    }
  }
  for (const ir::Value input : region.inputs())
    bits = bits + needed[input] * element_bits(input.element());
  return bits / 8;
}

}  // namespace taut::codegen

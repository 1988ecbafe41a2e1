#include "codegen/traffic.h"

#include <unordered_map>

#include "ir/match.h"
#include "ir/views.h"

namespace taut::codegen {

double least_bytes(const ir::op::Fusion& fusion, const Bindings& sizes) {
  const auto count = [&](ir::Value value) {
    return static_cast<double>(evaluate(value.type().count(), sizes));
  };
  const ir::Graph& region = *fusion.region;
  std::unordered_map<ir::Value, double> needed;  // elements
  double bits = 0;
  for (const ir::Output& output : region.outputs()) {
    needed[output.value] = count(output.value);
    bits += count(output.value) * element_bits(output.value.element());
  }
  for (int i = length(region.nodes()) - 1; i >= 0; --i) {
    const ir::Value result = region.nodes()[i]->result();
    const bool reads_one_for_one = is_view(result) || is_elementwise(result) ||
                                   ir::is_any<ir::op::Gather, ir::op::CheckOverflow>(result);
    for (const ir::Value operand : result.node().operands) {
      const double more = reads_one_for_one ? needed[result] : count(operand);
      needed[operand] = std::min(needed[operand] + more, count(operand));
    }
  }
  for (const ir::Value input : region.inputs())
    bits += needed[input] * element_bits(input.element());
  return bits / 8;
}

}  // namespace taut::codegen

// What the tuner, and those who read its logs, know of a fusion.
#include "builder/tuning/sparsity.h"
#include "builder/tuning/tuner.h"
#include "ir/fusion.h"
#include "ir/text.h"

namespace taut::builder {
namespace {

std::string title_of(ir::Value value) {
  if (const auto* custom = value.as<ir::op::Custom>()) return custom->plugin.name;
  if (const auto* collective = value.as<ir::op::Collective>())
    return format("collective:{}", collective->kind);
  return std::string(ir::name(value.node().op));
}

}  // namespace

Problem make_problem(const ir::Node& fusion, Bindings sizes) {
  return {std::get<ir::op::Fusion>(fusion.op), transformed(inputs_of(fusion), ir::is_constant),
          std::move(sizes), find_callers_buffers(fusion), find_sparse_operand(fusion)};
}

std::string key_of(const Problem& problem) {
  const ir::op::Fusion& fusion = problem.fusion;
  // Reasons hold figures, which differ between layers that should share a kernel.
  std::string key = format(
      "{}{}{}{}{}", print(*fusion.region, {.definitions = false, .reasons = false}), fusion.domain,
      fusion.indices, std::vector<int>(problem.is_weight.begin(), problem.is_weight.end()),
      problem.callers_buffers);
  if (problem.sparse_operand >= 0) key += " 2:4";
  for (const ir::op::Destination& to : fusion.destinations)
    key += format(" {}{}{}", to.type, to.starts, to.allows_half_temporary);
  // A region's text declares the ranges of only its own symbols.
  for (const Dim& symbol : ir::symbols_of(fusion))
    key += format(" {}:{}", symbol.min(), symbol.max());
  return key;
}

std::string operations_of(const ir::op::Fusion& fusion) {
  std::vector<std::string> titles;
  if (const ir::Chain links = ir::links_of(fusion); !links.empty()) {
    return join(
        transformed(links, [](const ir::Node* link) { return operations_of(fusion_of(*link)); }),
        ", ");
  }
  for (const auto& node : fusion.region->nodes()) {
    const ir::Value value = node->result();
    const bool computes =
        !node->operands.empty() && !is_view(value) &&
        !ir::is_any<ir::op::Cast, ir::op::KeepFp32, ir::op::CheckOverflow>(value) &&
        !value.is(ir::Function::copy);
    if (computes) find_or_add(titles, title_of(value));
  }
  return titles.empty() ? "copy" : join(titles, " ");
}

}  // namespace taut::builder

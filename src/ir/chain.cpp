#include "ir/chain.h"

namespace taut::ir {

Chain links_of(const op::Fusion& fusion) {
  Chain links;
  for (const auto& node : fusion.region->nodes()) {
    if (std::holds_alternative<op::Fusion>(node->op)) links.push_back(node.get());
  }
  return links;
}

std::vector<const op::Fusion*> single_fusions(const op::Fusion& fusion) {
  const Chain links = links_of(fusion);
  if (links.empty()) return {&fusion};
  return transformed(links, [](const Node* link) { return &fusion_of(*link); });
}

}  // namespace taut::ir

// A chain is several fusions, its links, that run as one step. It is a fusion whose region holds
// nothing but inputs and the links. If the last link stores a part of a concatenation, the region
// also has a stand-in for that buffer, and a slice of the part.
#pragma once

#include "ir/readers.h"

namespace taut::ir {

/// Fusion nodes of one graph, in its order.
using Chain = std::vector<Node*>;

inline const op::Fusion& fusion_of(const Node& node) { return std::get<op::Fusion>(node.op); }

/// Empty if the fusion is no chain.
Chain links_of(const op::Fusion& fusion);
/// The links' fusions, or the fusion itself if it is no chain.
std::vector<const op::Fusion*> single_fusions(const op::Fusion& fusion);

}  // namespace taut::ir

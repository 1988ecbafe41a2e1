// EPContext nodes. Each holds a plan, and has that plan's inputs and outputs in the plan's order.
#pragma once

#include "kernel.h"

namespace taut::ort {

bool is_context_node(Ort::ConstNode node);

/// `graph` is the part of the source model that the plan was built from.
Ort::Node make_context_node(const Plan& plan, const PortNames& names, const std::string& name,
                            Ort::ConstGraph graph, const ContextSettings& settings);

Plan read_context_node(Ort::ConstNode node, Ort::ConstGraph graph, const ContextSettings& settings);

}  // namespace taut::ort

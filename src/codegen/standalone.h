#pragma once

#include <variant>

#include "ir/graph.h"
#include "loop/standalone.h"

namespace taut::codegen {

using Standalone = std::variant<loop::Sort, loop::Prefix, loop::Scatter>;

/// What the fusion is, if it is one of these.
std::optional<Standalone> as_standalone(const ir::op::Fusion& fusion);

}  // namespace taut::codegen

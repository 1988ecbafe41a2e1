#pragma once

#include "backends/cpu/run/steps.h"
#include "ir/graph.h"

namespace taut::cpu {

/// The steps for a fusion's anchor: a sort or a `top_k`, a `nonzero`, an `nms`, a prefix scan and a
/// scatter.
TopKStep top_k_step(ir::Value anchor);
NonZeroStep nonzero_step(ir::Value anchor);
NmsStep nms_step(ir::Value anchor);
PrefixStep prefix_step(ir::Value anchor);
ScatterStep scatter_step(ir::Value anchor);

}  // namespace taut::cpu

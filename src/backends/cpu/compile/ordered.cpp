#include "backends/cpu/compile/ordered.h"

#include "codegen/contractions.h"
#include "ir/composites/nms.h"
#include "ir/composites/top_k.h"

namespace taut::cpu {

TopKStep top_k_step(ir::Value anchor) {
  const ir::Value x = anchor.operand();
  const auto* sort = anchor.as<ir::op::Sort>();
  const ir::op::TopK top =
      sort != nullptr ? ir::op::TopK{1, x.size(1), sort->descending} : *anchor.as<ir::op::TopK>();
  return {.type = x.element(),
          .outer = product(sublist(x.shape(), 0, top.axis)),
          .length = x.size(top.axis),
          .inner = product(sublist(x.shape(), top.axis + 1, x.rank())),
          .k = top.k,
          .descending = top.largest};
}

NonZeroStep nonzero_step(ir::Value anchor) {
  return {.length = anchor.operand().type().count(), .count = anchor.size(0)};
}

NmsStep nms_step(ir::Value anchor) {
  const ir::op::Nms& nms = *anchor.as<ir::op::Nms>();
  const std::vector<int> buffers = transformed(anchor.node().operands, codegen::buffer_of);
  return {.images = anchor.size(0),
          .groups = anchor.size(1),
          .count = anchor.operand(1).size(2),
          .rows = nms.rows,
          .candidates = nms.candidates,
          .shares_boxes = anchor.operand(0).size(1) == 1,
          .boxes = buffers[0],
          .scores = buffers[1],
          .eligible = buffers[2],
          .threshold = buffers[3],
          .classes = nms.has_classes ? buffers[4] : -1,
          .limit = nms.has_limit ? buffers.back() : -1,
          .result = length(anchor.graph().inputs())};
}

PrefixStep prefix_step(ir::Value anchor) {
  return {anchor.element(), anchor.size(0), anchor.size(1), anchor.as<ir::op::Prefix>()->reduction};
}

ScatterStep scatter_step(ir::Value anchor) {
  return {.type = anchor.element(),
          .rows = anchor.size(0),
          .width = anchor.size(1),
          .update_count = anchor.operand(1).size(0),
          .combine = anchor.as<ir::op::Scatter>()->combine,
          .data = codegen::buffer_of(anchor.operand(0)),
          .targets = codegen::buffer_of(anchor.operand(1)),
          .updates = codegen::buffer_of(anchor.operand(2)),
          .result = length(anchor.graph().inputs())};
}

}  // namespace taut::cpu

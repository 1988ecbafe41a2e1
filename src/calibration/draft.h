// Plans that are made only to be measured.
#pragma once

#include <taut/engine.h>

#include "calibration/batches.h"
#include "plan/contents.h"

namespace taut::calibration {

/// Makes changed copies of one graph, and loads them with kernels that are picked by rule.
class Drafts {
 public:
  Drafts(const ir::Graph& graph, Device device, BuilderConfig config);

  Context make(Precision precision, const std::function<void(ir::Graph&)>& change = {}) const;

 private:
  Device device_;
  BuilderConfig config_;
  plan::Contents original_;
};

Batch run(Context& context, const Batch& inputs);

}  // namespace taut::calibration

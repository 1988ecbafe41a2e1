#pragma once

#include "tools/arrays.h"

namespace taut::tools {

/// Runs the model on ONNX Runtime's CPU provider, without its optimisations, in a process of
/// $TAUT_PYTHON or else python3. Gives the outputs and the tensors in `names`, but no sequences.
NamedTensors run_onnx_runtime(const std::string& model, const NamedTensors& inputs,
                              const std::vector<std::string>& names);

}  // namespace taut::tools

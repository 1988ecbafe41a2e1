// The build options that depend on the model.
#pragma once

#include "tools/peers/raw_inputs.h"
#include "tools/peers/trtexec/request.h"

namespace taut::tools {

/// Completes `options`, and changes the network's ports as asked. An input that has no range is
/// built for its shape in `run_shapes`.
BuildOptions configure_build(const BuildRequest& request, const NamedShapes& run_shapes,
                             Network& network, BuildOptions options);

}  // namespace taut::tools

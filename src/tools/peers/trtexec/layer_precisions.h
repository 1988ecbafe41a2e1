// --layerPrecisions and --layerOutputTypes.
#pragma once

#include "tools/peers/trtexec/request.h"
#include "tools/subject.h"

namespace taut::tools {

/// As the values of `--node-precision`, for a build with these options. They only ever widen a
/// node: one that is asked to have the plan's own type has it wherever that is safe, as any other.
std::vector<std::string> node_precisions(const BuildRequest& request, const Network& network,
                                         const BuildOptions& options);

/// Whether the model has scales of its own.
bool is_quantized_model(const Network& network);

}  // namespace taut::tools

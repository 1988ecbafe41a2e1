// --inputIOFormats and --outputIOFormats.
#pragma once

#include "tools/peers/trtexec/request.h"
#include "tools/subject.h"

namespace taut::tools {

/// As trtexec spells it, such as "fp16".
std::string trtexec_type_name(DataType type);

/// Changes the network or the options, which must have their shapes. The last `debug_count` outputs
/// are debug tensors, which keep their types.
void apply_io_formats(const BuildRequest& request, int debug_count, Network& network,
                      BuildOptions& options);

}  // namespace taut::tools

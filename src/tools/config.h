#pragma once

#include <taut/config.h>

#include "tools/commands.h"

namespace taut::tools {

/// It has at least one profile, which may be empty.
BuilderConfig make_config(const BuildOptions& options);

}  // namespace taut::tools

#pragma once

#include <taut/config.h>

#include "tools/commands.h"

namespace taut::tools {

/// Such as "1x3x224x224", "1,10" or "scalar".
std::optional<Shape> parse_shape(std::string_view text);

/// It has at least one profile, which may be empty.
BuilderConfig make_config(const BuildOptions& options);

}  // namespace taut::tools

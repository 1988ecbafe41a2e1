#pragma once

#include <cstdlib>
#include <string>

namespace taut::tools {

/// For the commands that need Python packages. The package's own `taut` sets the variable.
inline std::string python_program() {
  const char* chosen = std::getenv("TAUT_PYTHON");
  return chosen != nullptr && *chosen != '\0' ? chosen : "python3";
}

}  // namespace taut::tools

#pragma once

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

namespace taut::tools {

/// For the commands that need Python packages. The package's own `taut` sets the variable.
inline std::string python_program() {
  const char* chosen = std::getenv("TAUT_PYTHON");
  return chosen != nullptr && *chosen != '\0' ? chosen : "python3";
}

/// As `exec` takes them, with a null at the end.
inline std::vector<char*> argument_list(std::vector<std::string>& command) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  return words;
}

}  // namespace taut::tools

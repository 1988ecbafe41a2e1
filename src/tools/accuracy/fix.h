#pragma once

#include "tools/accuracy/comparison.h"

namespace taut::tools {

struct Fix {
  std::vector<std::string> nodes;  ///< To keep in fp32. None of them can be left out.
  Findings outputs;                ///< With that done.
  int builds = 0;
};

/// Throws unless there is a model, and a precision that nodes can be kept out of.
void expect_fixable(const Comparison& comparison);
/// Nothing, if the outputs differ even with every node in fp32.
std::optional<Fix> find_fix(Comparison& comparison);

}  // namespace taut::tools

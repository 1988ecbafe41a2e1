#pragma once

#include <string>

#include "base/archive.h"
#include "shape/dim.h"

namespace taut {

/// A condition on sizes that could not be proved, and so is checked when shapes are bound.
struct Guard {
  Dim zero;  ///< Must be 0.
  std::string rule;

  TAUT_FIELDS(zero, rule)
};

}  // namespace taut

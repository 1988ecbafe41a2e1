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

/// Throws `invalid_argument` for the first that does not hold.
void check_guards(const std::vector<Guard>& guards, const Bindings& sizes);
/// Moves out those that the known symbols decide.
std::vector<Guard> take_decided(std::vector<Guard>& guards, const Dims& known);
/// Gives the symbols values that a run has found. Throws if one is outside its symbol's range.
void bind_found_sizes(Bindings& sizes, const Dims& symbols, const std::vector<int64_t>& values);

}  // namespace taut

// Below the simplifier: for its own files, and for a variable that must stay one at any extent.
#pragma once

#include "shape/dim.h"

namespace taut {

/// The atom `kind(a, b)` exactly as given, with bounds derived from its operands.
Dim make_atom(Atom::Kind kind, Dim a, Dim b);
/// `kind(a, b)`, simplified.
Dim apply_operation(Atom::Kind kind, Dim a, Dim b);

constexpr int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

constexpr int64_t floor_remainder(int64_t a, int64_t b) {
  return b == 0 ? 0 : a - floor_quotient(a, b) * b;
}

int64_t checked_sum(int64_t a, int64_t b);
int64_t checked_product(int64_t a, int64_t b);

}  // namespace taut

#pragma once

#include <cstdio>
#include <cstdlib>

#include "base/file.h"

namespace taut::fuzz {

/// Each target has its own. It may refuse the bytes, but not with an internal error.
void try_out(const SharedBytes& bytes);

inline void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", what);
  std::abort();
}

}  // namespace taut::fuzz

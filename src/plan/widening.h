// What runs have shown that float16 cannot hold.
#pragma once

#include <string>
#include <vector>

namespace taut::plan {

/// A task that stored an infinity in place of a finite value.
struct Overflow {
  std::vector<std::string> origins;  ///< None for a task that only narrows an input.
  /// If not, a contraction among the origins stands for its operands.
  bool has_contraction = false;
  int reach = 0;  ///< Through how many more contractions the large values are taken to go.
};

struct Widening {
  std::vector<Overflow> overflows = {};
  bool is_total = false;  ///< Whether no activation is narrowed at all.
};

}  // namespace taut::plan

// Places buffers in one arena, so that those which are never live together share bytes.
#pragma once

#include <cstdint>
#include <vector>

namespace taut::runtime {

struct Lifetime {
  std::int64_t bytes = 0;
  int first = 0, last = 0;  ///< The steps that need it, both included.
};

struct MemoryPlan {
  std::vector<std::int64_t> offsets;
  std::int64_t bytes = 0;
};

/// Takes n log n time, since it runs whenever a new shape is bound.
MemoryPlan plan_memory(const std::vector<Lifetime>& buffers);

}  // namespace taut::runtime

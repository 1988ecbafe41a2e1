// Threads for building and loading. Inference on the CPU has its own pool.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace taut {

/// The cores' worth of time that the control group mounted there allows, rounded up.
std::optional<std::int64_t> container_quota(const std::string& cgroups);

/// The cores that this process may run on, or its container's quota if that is less.
int core_count();

/// Calls `body(begin, end)` on pieces of [0, count), each at most `grain` long, from several
/// threads if there are several pieces. The first exception stops the rest and is rethrown.
void parallel_for(std::int64_t count, std::int64_t grain,
                  const std::function<void(std::int64_t, std::int64_t)>& body);

/// The same, one index at a time.
inline void parallel_each(std::int64_t count, const std::function<void(std::int64_t)>& body) {
  parallel_for(count, 1, [&](std::int64_t index, std::int64_t) { body(index); });
}

}  // namespace taut

// What a network may ask for: far more than any real one does, and little enough that a damaged one
// is refused before it has taken the machine. docs/limits.md lists them.
#pragma once

#include "base/error.h"

namespace taut::limits {

constexpr int kNestedGraphs = 32;
constexpr int kNestedCalls = 64;
constexpr int kAxes = 32;
/// With every call of a function written out.
constexpr std::int64_t kNodes = 1'000'000;
/// The same, as Taut's own operations.
constexpr std::int64_t kOperations = 8 * kNodes;
/// Of a list of sizes, axes or results.
constexpr std::int64_t kListLength = 1 << 16;
/// A tensor has at most 2 to this power of elements, not counting sizes that are open or 0.
constexpr int kElementBits = 48;
constexpr std::int64_t kSparseElements = std::int64_t{1} << 28;
/// The elements of a pool's window. Without padding, the input bounds them.
constexpr std::int64_t kPaddedWindow = std::int64_t{1} << 22;

/// Operators split axes, so Taut's own graph has a higher limit.
inline void expect_axes(std::size_t count, std::size_t most = kAxes) {
  if (count > most)
    fail(ErrorCode::unsupported, "a tensor has {} axes, but Taut takes at most {}", count, kAxes);
}

inline void expect_list(std::int64_t count) {
  if (count > kListLength)
    fail(ErrorCode::unsupported, "a list has {} items, but Taut takes at most {}", count,
         kListLength);
}

inline void expect_nodes(std::int64_t count) {
  if (count > kNodes)
    fail(ErrorCode::unsupported, "the model has more than {} nodes, with its functions'", kNodes);
}

}  // namespace taut::limits

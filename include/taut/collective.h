// Layers that exchange tensors between the ranks that run a network together.
#pragma once

#include <cstdint>
#include <string>

namespace taut {

/// Those that join or split do so along an axis, in the order of the ranks.
enum class Collective : std::uint8_t {
  all_reduce,      ///< Each rank gets the reduction of all inputs.
  all_gather,      ///< Each gets all inputs, joined.
  reduce_scatter,  ///< Each gets its part of the reduction.
  broadcast,       ///< Each gets the root's input.
  reduce,          ///< The root gets the reduction, and the others zeros.
  gather,          ///< The root gets all inputs joined, and the others zeros.
  scatter,         ///< Each gets its part of the root's input.
  all_to_all,      ///< Each gets its part of every input, joined.
};

std::string to_string(Collective kind);

enum class CollectiveReduction : std::uint8_t { sum, mean, product, min, max };

/// Each matters only to the collectives that have such a thing.
struct CollectiveOptions {
  CollectiveReduction reduction = CollectiveReduction::sum;
  std::int64_t axis = 0;
  int root = 0;
};

}  // namespace taut

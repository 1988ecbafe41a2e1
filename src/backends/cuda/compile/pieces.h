// Wide loads and stores for lanes that are adjacent in memory, but not in their own order: those of
// a transposed tile, of swapped pairs, or of an element that is repeated.
#pragma once

#include "loop/nest.h"

namespace taut::cuda {

constexpr int kWidestAccess = 16;  ///< In bytes.

/// An access of a vector, as aligned pieces that its lanes cover with no gaps.
struct Pieces {
  int width = 1;  ///< In elements.
  /// For each piece: the access of its first element, which does not mention the lane.
  std::vector<loop::Instruction> starts;
  /// For each lane: its place in the pieces, when those are laid end to end.
  std::vector<int> places;
};

/// The widest that there are, of two elements or more. `lane` counts up to `lanes`.
std::optional<Pieces> find_pieces(const loop::Instruction& access, Dim lane, int lanes);

}  // namespace taut::cuda

// Decides how much of a plan's script can be one schedule.
#pragma once

#include "plan/program.h"

namespace taut::runtime {

struct FixedSizes {
  /// Of every symbol that the commands need, except the conditions and trip counts that they
  /// compute. Those that were given come first.
  Bindings sizes;
  /// Of all their loops together, or kUnbounded.
  int64_t most_trips = 0;
  int end = 0;  ///< Of the commands, in their block.
};

/// Follows the shapes through the script, from the sizes of the inputs. There is no result if a
/// shape depends on data or changes from trip to trip, or if a path that the run may take breaks a
/// guard. Nor is there for collectives, which the ranks compare segment by segment.
std::optional<FixedSizes> find_fixed_sizes(const plan::Program& program, const Bindings& sizes);

/// The same for a block's commands from `begin` on, as far as their sizes are fixed. That may be
/// none of them. They may find sizes for later commands, and a segment with collectives stands
/// alone. Unless it `takes_bodies`, it stops before a branch, or a loop that makes a trip.
FixedSizes find_fixed_commands(const plan::Program& program, const plan::Block& block, int begin,
                               const Bindings& sizes, bool takes_bodies);

}  // namespace taut::runtime

// Decides whether a plan's script can be one schedule.
#pragma once

#include "plan/program.h"

namespace taut::runtime {

struct FixedSizes {
  /// Of every symbol that the run needs, except the conditions and trip counts that it computes.
  Bindings sizes;
  /// Of all its loops together, or kUnbounded.
  int64_t most_trips = 0;
};

/// Follows the shapes through the script, from the sizes of the inputs. There is no result if a
/// shape depends on data or changes from trip to trip, or if a path that the run may take breaks a
/// guard. Nor is there for collectives, which the ranks compare segment by segment.
std::optional<FixedSizes> find_fixed_sizes(const plan::Program& program, const Bindings& sizes);

}  // namespace taut::runtime

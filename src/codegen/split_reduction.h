// Two-stage reductions, for rows that are too few or too long for one thread block each. The
// longest reduced axis is cut into chunks. One kernel reduces each chunk, a second combines the
// partial results of each row, and a third applies the totals to the row's elements.
#pragma once

#include <map>

#include "loop/nest.h"

namespace taut::codegen {

struct SplitOptions {
  int axis = 0;  ///< The reduced axis to cut.
  int64_t chunk_length = 1;
  /// Where a kept axis lies inside `axis`: how many steps along `axis` share one load of the totals
  /// in the last kernel.
  int64_t reuse = 1;
  int first_scratch = 0;  ///< The number of the first buffer that is free.
};

struct SplitReduction {
  /// Reductions that need the totals of others take a further round.
  struct Round {
    loop::Nest partial, combine;
  };

  std::vector<Round> rounds;
  /// Nothing if each row gives only single values, as in a pool.
  std::optional<loop::Nest> apply;
  Dims scratch_bytes;
};

/// The nest must have no lookups.
SplitReduction split_reduction(const loop::Nest& nest, const SplitOptions& options);

/// Of a row, in a buffer that has an element for each.
Dim place_of_total(const loop::Nest& nest);

/// `SplitReduction::apply` alone. `totals` has a buffer for each reduction, by its instruction.
std::optional<loop::Nest> apply_totals(const loop::Nest& nest, const SplitOptions& options,
                                       const std::map<int, int>& totals);

/// Whether it stores or checks each element of a row, as a norm does and a pool does not.
bool has_varying_effect(const loop::Nest& nest);

/// If a reduction is a sum of the squares of floats: the instruction that is squared.
std::optional<int> match_summed_square(const loop::Nest& nest, int reduce);

/// The sum of (x - center)^2, for a center that is the same along the row.
struct SquaredDeviations {
  int x, center;
};
std::optional<SquaredDeviations> match_deviations(const loop::Nest& nest, int reduce);

/// At these sizes. It is the one to cut.
int longest_reduced_axis(const loop::Nest& nest, const Bindings& sizes);

/// The short reduced axes that lie inside a kept one, such as a group's channels in a channels-last
/// group norm. The kernels that sweep memory treat them as kept, so that their accesses coalesce.
Axes interleaved_axes(const loop::Nest& nest, int split_axis);

}  // namespace taut::codegen

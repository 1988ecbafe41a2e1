// A reduction's kernel has a whole row at hand, so it can compute any element of that row again.
#pragma once

#include "passes/fusion/fusion.h"

namespace taut::passes {

/// Whether an element of `value` needs the members of a group only in the row that the group is at,
/// as a rotary embedding does after a norm of each head. `columns` are the reduced axes' variables.
bool stays_in_row(const FusionGroups& partition, int group, const Dims& columns, Value value,
                  std::optional<Dims> index);

}  // namespace taut::passes

#pragma once

#include <taut/plan.h>

namespace taut {

/// Proves that requests may be joined along axis 0, up to `max_rows`, or throws the reason why not.
void check_row_independence(const Plan& plan, std::int64_t max_rows);

}  // namespace taut

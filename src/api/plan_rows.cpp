#include "api/plan_rows.h"

#include "ir/row_independence.h"
#include "ir/text.h"
#include "plan/access.h"

namespace taut {

void check_row_independence(const Plan& plan, std::int64_t max_rows) {
  const plan::Contents& contents = PlanAccess::contents(plan);
  if (!contents.squeezed_axes.empty()) {
    fail(ErrorCode::unsupported, "the rank of output {} depends on which sizes are 1",
         quote(contents.squeezed_axes.begin()->first));
  }
  ir::check_row_independence(*ir::parse(contents.graph, contents.weights), max_rows);
}

}  // namespace taut

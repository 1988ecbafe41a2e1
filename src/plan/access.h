// The insides of the public classes, for Taut's own code.
#pragma once

#include <taut/plan.h>

#include "plan/contents.h"

namespace taut {

struct PlanAccess {
  static Plan make(plan::Contents contents) {
    return Plan(std::make_shared<const plan::Contents>(std::move(contents)));
  }
  static const plan::Contents& contents(const Plan& plan) { return *plan.contents_; }
};

}  // namespace taut

// Other weights for a plan that was built `refittable`, with no compiling or tuning.
#pragma once

#include <taut/network.h>
#include <taut/plan.h>

#include <map>
#include <string>

namespace taut {

/// Returns the plan with copies of these weights, for all its targets. The names, types and shapes
/// are those of `Plan::weights`. The others stay as they are, but a stripped plan needs them all.
Plan refit(const Plan& plan, const std::map<std::string, Tensor>& weights);
/// Takes every weight from a network with the same layers, such as a later export of the model.
/// Throws if the network has others too, or differs in a constant that cannot be replaced.
Plan refit(const Plan& plan, const Network& network);

/// Returns the plan without the weights that `refit` replaces. It runs only after that is done.
Plan strip_weights(const Plan& plan);

}  // namespace taut

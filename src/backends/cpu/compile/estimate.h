// A roofline model of a step's time on a typical processor, for finding performance cliffs. It aims
// to be within a factor of 2 or 3, and plays no part in choosing kernels.
#pragma once

#include "builder/target.h"

namespace taut::cpu {

plan::Estimate estimate_variant(const builder::Problem& problem, const plan::Variant& variant);

}  // namespace taut::cpu

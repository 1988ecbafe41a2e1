// Steps for the loop interpreter.
#pragma once

#include "builder/target.h"
#include "loop/nest.h"

namespace taut::cpu {

plan::Step loop_step(loop::Nest nest);

/// The whole fusion as one loop, or as a two-stage reduction.
plan::Variant loop_variant(const builder::Problem& problem);

}  // namespace taut::cpu

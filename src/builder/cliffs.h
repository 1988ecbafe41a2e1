// Finds performance cliffs from a plan's estimates: steps that are far slower than their floors,
// and loops of many launches.
#pragma once

#include "plan/program.h"

namespace taut::builder {

/// Of a whole run. A branch counts as its slower side, and a loop whose trips follow from data as
/// one trip.
plan::Estimate estimate_run(const plan::Program& program);

/// Such as "an estimated 41 us, with a floor of 28 us".
std::string describe_estimate(const plan::Estimate& estimate);

/// Logs a warning for each of the worst cliffs, if together they cost much of the run.
void warn_of_cliffs(const plan::Program& program, std::string_view architecture);

}  // namespace taut::builder

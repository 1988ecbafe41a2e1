#pragma once

#include "builder/target.h"

namespace taut::builder {

struct Ranking {
  std::vector<int> positions = {};
  double milliseconds = 0;        ///< Of the fastest variant.
  double links_milliseconds = 0;  ///< For a chain: of its links, one after another.
};

/// Times the variants on the device, and returns the position of the fastest whose results agree
/// with those of `reference`, or of the first variant if that is null. If it is a short GPU kernel,
/// a few that come close and agree too follow it. Nothing, if none agrees. One that does not load
/// or launch is skipped. A chain's reference is its `Problem::link_variants`.
Ranking time_candidates(const runtime::Backend& backend, runtime::Queue& queue,
                        const Problem& problem, const std::vector<plan::Variant>& variants,
                        const plan::Variant* reference, Effort effort = Effort::normal);

/// Pauses after a burst of that length. Under steady load a GPU slows down in waves, which would
/// pick false winners.
void rest_after(double milliseconds);

/// The norm of `got - want` over that of `want`. Infinite if they differ in where they are finite.
double relative_error(const Tensor& got, const Tensor& want);

}  // namespace taut::builder

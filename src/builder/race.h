#pragma once

#include "builder/target.h"

namespace taut::builder {

/// Times the variants on the device, and returns the position of the fastest whose results agree
/// with those of `plain`, or of the first variant if that is null. Nothing, if none does.
std::optional<int> race(const runtime::Backend& backend, runtime::Queue& queue,
                        const Problem& problem, const std::vector<plan::Variant>& variants,
                        const plan::Variant* plain);

/// The norm of `got - want` over that of `want`. Infinite if they differ in where they are finite.
double relative_error(const Tensor& got, const Tensor& want);

}  // namespace taut::builder

// Exponentials and logarithms that keep their precision where the plain formulas cancel.
#pragma once

#include "ir/build.h"

namespace taut::ir {

Value exp_minus_one(Value x);
Value log_of_one_plus(Value x);
/// log(sum(exp(shifted))), for values whose largest along `axes` is 0. The axes stay.
Value log_softmax_denominator(Value shifted, const Axes& axes);
/// log(x). If `x` is a softmax's denominator, it is not rounded first: that of a confident
/// prediction is so close to 1 that its logarithm would become 0.
Value logarithm(Value x);

}  // namespace taut::ir

#include "ir/logarithms.h"

#include "ir/algorithms.h"
#include "ir/match.h"

namespace taut::ir {
namespace {

/// For a function that is x to first order. Halving the least numbers would lose them.
Value by_size(Value x, Value if_small, Value otherwise) {
  const Value size = map(Function::abs, {x});
  return select(less(size, 1e-20), x, select(less(size, 0.5), if_small, otherwise));
}

bool maps(Value x, Function function) {
  return is_any<op::Map>(x) && x.as<op::Map>()->function == function;
}

bool reduces(Value x, Reduction reduction) {
  return is_any<op::Reduce>(x) && x.as<op::Reduce>()->reduction == reduction;
}

/// If `total` is sum(exp(x - max(x))) with both over the same axes: x - max(x). Otherwise null.
Value find_shifted(Value total) {
  if (!reduces(total, Reduction::sum)) return {};
  const Value exponentials = skip_float_casts(total.operand());
  if (!maps(exponentials, Function::exp)) return {};
  const Value shifted = exponentials.operand();
  if (!maps(shifted, Function::subtract)) return {};
  // Only the casts that a reduction of 16-bit floats brings leave the maximum as it is.
  const Value x = shifted.operand(0);
  const Value largest =
      is_any<op::Cast>(shifted.operand(1)) ? shifted.operand(1).operand() : shifted.operand(1);
  if (!reduces(largest, Reduction::max) ||
      largest.as<op::Reduce>()->axes != total.as<op::Reduce>()->axes)
    return {};
  const Value reduced = largest.operand();
  const bool is_widened = is_any<op::Cast>(reduced) && reduced.operand() == x &&
                          reduced.element() == compute_type(x.element());
  return reduced == x || is_widened ? shifted : Value();
}

}  // namespace

Value exp_minus_one(Value x) {
  const Value half = x * 0.5;
  return by_size(x, map(Function::exp, {half}) * map(Function::sinh, {half}) * 2,
                 map(Function::exp, {x}) - 1);
}

Value log_of_one_plus(Value x) {
  return by_size(x, map(Function::atanh, {x / (x + 2)}) * 2, map(Function::log, {x + 1}));
}

Value log_softmax_denominator(Value shifted, const Axes& axes) {
  // Each maximum adds exactly 1, which would drown the small terms.
  const Value is_largest = equal(shifted, 0);
  const Value others = sum(select(is_largest, 0, map(Function::exp, {shifted})), axes);
  return log_of_one_plus(others + (sum(cast(is_largest, shifted.element()), axes) - 1));
}

Value logarithm(Value x) {
  const Value total = skip_float_casts(x);
  const Value shifted = find_shifted(total);
  if (!shifted) return map(Function::log, {x});
  return cast(log_softmax_denominator(widen(shifted), total.as<op::Reduce>()->axes), x.element());
}

}  // namespace taut::ir

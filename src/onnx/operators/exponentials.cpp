// Exponentials and logarithms whose plain formulas would cancel or overflow.
#include <limits>

#include "onnx/import.h"

namespace taut::onnx {
namespace {

/// For a function that is x to first order. Halving the least numbers would lose them.
Value by_size(Value x, Value if_small, Value otherwise) {
  const Value size = map(Function::abs, {x});
  return select(less(size, 1e-20), x, select(less(size, 0.5), if_small, otherwise));
}

Value exp_minus_one(Import& /*op*/, Value x) {
  const Value half = x * 0.5;
  return by_size(x, map(Function::exp, {half}) * map(Function::sinh, {half}) * 2,
                 map(Function::exp, {x}) - 1);
}

Value log_of_one_plus(Value x) {
  return by_size(x, map(Function::atanh, {x / (x + 2)}) * 2, map(Function::log, {x + 1}));
}

Value log_add_exp(Value a, Value b) {
  const Value larger = maximum(a, b);
  const Value gain = log_of_one_plus(map(Function::exp, {minimum(a, b) - larger}));
  return select(equal(map(Function::abs, {larger}), std::numeric_limits<double>::infinity()),
                larger, larger + gain);
}

/// No one shift keeps all prefixes in range. So each trip joins stretches of twice the length.
Value log_cumulative_sum_exp(Import& op, Value x) {
  const int axis = op.axis("axis", 0);
  const Values last = add_loop(
      op.graph(), x.size(axis), {x, number(op.graph(), 1)},
      [&](ir::Body& body, Value /*number*/, const Values& state) {
        const Value totals = state[0];
        const Value reach = state[1];
        const Value source = iota(body.graph(), x.size(axis)) - reach;
        const Value joined = log_add_exp(totals, gather(totals, axis, {maximum(source, 0)}));
        return ir::Trip{
            .carried = {select(along_axis(less(source, 0), axis, x.rank()), totals, joined),
                        reach * 2},
            .goes_on = less(reach * 2, number(body.graph(), x.size(axis)))};
      });
  return last[0];
}

}  // namespace

Operators exponential_operators() {
  return {
      {"Expm1", widened(exp_minus_one)},
      {"Log1p", widened([](Import&, Value x) { return log_of_one_plus(x); })},
      {"LogCumSumExp", widened(log_cumulative_sum_exp)},
  };
}

}  // namespace taut::onnx

#include "onnx/operators/common/attention.h"

#include <cmath>

#include "ir/composites/rotary.h"

namespace taut::onnx {
namespace {

double scale_of(const Attending& a) {
  if (a.scale != 0) return a.scale;
  if (!a.query.size(3).is_constant())
    fail(ErrorCode::unsupported, "the size of a head must be constant, but is {}", a.query.size(3));
  return 1 / std::sqrt(static_cast<double>(a.query.size(3).offset()));
}

}  // namespace

Value split_heads(Value x, int64_t heads) {
  expect_valid(x.rank() == 3 && heads > 0, "shape {} cannot be split into {} heads", x.shape(),
               heads);
  return transpose(reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads}), {0, 2, 1, 3});
}

Value join_heads(Value x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

void Attending::follow(Value past_key, Value past_value) {
  if (past_key) key = concat({past_key, key}, 2);
  if (past_value) value = concat({past_value, value}, 2);
}

void Attending::add_bias(Value term) {
  term = with_rank(cast(term, compute_type(query.element())), 4);
  bias = bias ? bias + term : term;
}

void Attending::allow_only(Value visible, double hidden_score) {
  add_bias(select(visible, filled(query.graph(), DataType::float32, 0), hidden_score));
}

Value Attending::result() const {
  const std::string rule = format("query {}, key {} and value {} do not fit together",
                                  query.shape(), key.shape(), value.shape());
  const Value k = with_size(with_size(key, 0, query.size(0), rule), 3, query.size(3), rule);
  const Value v = with_size(with_size(with_size(value, 0, query.size(0), rule), 1, k.size(1), rule),
                            2, k.size(2), rule);
  if (cap < 0 || v.element() != query.element() || scale < 0)
    return cast(matmul(cast(stages().back(), v.element()), repeat_heads(v, query.size(1))),
                query.element());

  Values operands{query, k, v};
  if (bias) {
    const Dims scores{query.size(0), query.size(1), query.size(2), k.size(2)};
    Value fitted = bias;
    for (int axis = 0; axis < 4; ++axis) {
      if (bias.size(axis) != 1)
        fitted = with_size(
            fitted, axis, scores[axis],
            format("a mask of shape {} does not fit scores of shape {}", bias.shape(), scores));
    }
    operands.push_back(fitted);
  }
  const ir::op::Attention attention{.scale = scale_of(*this), .causal = causal, .cap = cap};
  return cast(query.graph().add(attention, operands), query.element());
}

Values Attending::stages() const {
  const Value scores =
      matmul(widen(query), transpose_matrices(widen(repeat_heads(key, query.size(1))))) *
      scale_of(*this);
  const Value capped = cap != 0 ? map(Function::tanh, {scores / cap}) * cap : scores;
  Attending masked = *this;
  if (causal)
    masked.allow_only(less_equal(
        key_positions(), query_positions() + number(query.graph(), key.size(2) - query.size(2))));
  const Value biased = masked.bias ? capped + masked.bias : capped;
  const Value sees_nothing =
      equal(reduce(Reduction::max, biased, {3}), -std::numeric_limits<double>::infinity());
  return {scores, capped, biased,
          select(sees_nothing, 0, query.graph().add(ir::op::Softmax{{3}}, {biased}))};
}

Value rotate(Value heads, Value cosines, Value sines, bool interleaved) {
  return add_composite(ir::op::Rotary{interleaved},
                       {heads, with_rank(cosines, 4), with_rank(sines, 4)})[0];
}

}  // namespace taut::onnx

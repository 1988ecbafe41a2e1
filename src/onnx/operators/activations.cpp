// Activations that are not one scalar function.
#include "onnx/import/import.h"

namespace taut::onnx {
namespace {

Value is_negative(Value x) { return map(Function::less, {x, scalar(x, 0)}); }
/// Near 0 it has fewer digits than `exp_minus_one`, which activations can spare.
Value fast_exp_minus_one(Value x) { return map(Function::exp, {x}) - 1; }

Value clamp_to_unit(Value x) {
  return map(Function::min, {map(Function::relu, {x}), scalar(x, 1)});
}

/// Written so that exp cannot overflow.
Value softplus(Value x) {
  const Value tail = map(Function::exp, {map(Function::negate, {map(Function::abs, {x})})});
  return map(Function::relu, {x}) + map(Function::log, {tail + 1});
}

Value celu(Import& op, Value x) {
  const double alpha = op.real("alpha", 1);
  return select(is_negative(x), fast_exp_minus_one(x / alpha) * alpha, x);
}

Value elu(Import& op, Value x) {
  return select(is_negative(x), fast_exp_minus_one(x) * op.real("alpha", 1), x);
}

Value selu(Import& op, Value x) {
  const Value negative = fast_exp_minus_one(x) * op.real("alpha", 1.67326319217681884765625);
  return select(is_negative(x), negative, x) * op.real("gamma", 1.05070102214813232421875);
}

Value hard_sigmoid(Import& op, Value x) {
  return clamp_to_unit(x * op.real("alpha", 0.2) + op.real("beta", 0.5));
}

Value hard_swish(Import& /*op*/, Value x) { return x * clamp_to_unit(x * (1.0 / 6) + 0.5); }
Value leaky_relu(Import& op, Value x) {
  return select(is_negative(x), x * op.real("alpha", 0.01), x);
}
Value mish(Import& /*op*/, Value x) { return x * map(Function::tanh, {softplus(x)}); }
Value softsign(Import& /*op*/, Value x) { return x / (map(Function::abs, {x}) + 1); }
Value swish(Import& op, Value x) { return x * map(Function::sigmoid, {x * op.real("alpha", 1)}); }

Value thresholded_relu(Import& op, Value x) {
  return select(map(Function::less, {scalar(x, op.real("alpha", 1)), x}), x, scalar(x, 0));
}

Value prelu(Import& op) {
  const Value x = op.input(0);
  return select(is_negative(x), x * op.input(1), x);
}

Value gelu(Import& op, Value x) {
  const std::string form = op.text("approximate", "none");
  expect_valid(form == "none" || form == "tanh", "approximate is {}, not none or tanh",
               quote(form));
  return map(form == "tanh" ? Function::gelu_tanh : Function::gelu, {x});
}

/// The first input's activation, times the second.
auto gated(Value (*activation)(Import&, Value)) {
  return [=](Import& op) {
    return cast(activation(op, widen(op.input(0))) * widen(op.input(1)), op.input(0).element());
  };
}

Value clip(Import& op) {
  Value x = op.input(0);
  const auto limit = [&](Function function, const char* attribute, int position) {
    if (op.opset() < 11 && op.has_attribute(attribute))
      x = map(function, {x, scalar(x, op.real(attribute, 0))});
    if (op.has_input(position)) x = map(function, {x, op.input(position)});
  };
  limit(Function::max, "min", 1);
  limit(Function::min, "max", 2);
  return x;
}

Values dropout(Import& op) {
  op.ignore({"ratio", "seed"});
  op.ignore_inputs({1});  // the ratio, which only training uses
  if (op.has_input(2) && scalar_of(op.input(2)) != 0.0)
    fail(ErrorCode::unsupported, "training mode is not supported");
  const Value x = op.input(0);
  const Value kept = cast(scalar(x, 1), op.opset() < 10 ? x.element() : DataType::boolean);
  return {x, broadcast_to(kept, x.shape())};
}

Value shrink(Import& op) {
  const Value x =
      cast(op.input(0), is_float(op.input(0).element()) ? compute_type(op.input(0).element())
                                                        : DataType::float64);
  const double limit = op.real("lambd", 0.5);
  const double bias = op.real("bias", 0);
  return cast(select(less(x, -limit), x + bias, select(less(limit, x), x - bias, 0)),
              op.input(0).element());
}

}  // namespace

Operators activation_operators() {
  return {
      {"Celu", widened(celu)},
      {"Clip", clip},
      {"Dropout", dropout},
      {"Elu", widened(elu)},
      {"GeGLU", gated(gelu)},
      {"Gelu", [](Import& op) { return gelu(op, op.input(0)); }},
      {"HardSigmoid", widened(hard_sigmoid)},
      {"HardSwish", widened(hard_swish)},
      {"LeakyRelu", widened(leaky_relu)},
      {"Mish", widened(mish)},
      {"PRelu", prelu},
      {"Selu", widened(selu)},
      {"Shrink", shrink},
      {"Softplus", widened([](Import&, Value x) { return softplus(x); })},
      {"Softsign", widened(softsign)},
      {"SwiGLU", gated(swish)},
      {"Swish", widened(swish)},
      {"ThresholdedRelu", widened(thresholded_relu)},
  };
}

}  // namespace taut::onnx

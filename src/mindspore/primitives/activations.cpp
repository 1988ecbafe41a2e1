// Activations, alone or fused into another primitive.
#include "mindspore/primitive.h"

namespace taut::mindspore {
namespace {

enum class ActivationType {
  none,
  relu,
  sigmoid,
  relu6,
  elu,
  leaky_relu,
  softplus = 9,
  tanh,
  hard_swish = 12,
  hard_sigmoid,
  hard_tanh = 16,
  swish = 18,
  gelu
};

Name clip(Primitive& op, const Name& x, double low, double high) {
  return op.add("Clip", {x, op.scalar_like(low, x), op.scalar_like(high, x)});
}

void activation(Primitive& op) {
  enum Field { type, alpha, low, high, approximate };
  const Layout layout = op.shared_layout(1);
  const Name x = op.input(0, layout);
  op.fields().ignore({alpha, low, high, approximate});  // each applies to only some types
  const auto result = [&] {
    switch (static_cast<ActivationType>(op.choice(type))) {
      case ActivationType::elu:
        return op.add("Elu", {x}, {{"alpha", op.real(alpha)}});
      case ActivationType::leaky_relu:
        return op.add("LeakyRelu", {x}, {{"alpha", op.real(alpha)}});
      case ActivationType::hard_tanh:
        return clip(op, x, op.real(low), op.real(high));
      case ActivationType::gelu:
        return op.add("Gelu", {x},
                      {{"approximate", op.fields().flag(approximate) ? "tanh" : "none"}});
      default:
        return activate(op, x, type);
    }
  };
  op.set_output(result(), layout);
  op.set_output_rank(op.rank(0));
}

/// The slopes lie along the last axis, whatever their shape.
void parametric_relu(Primitive& op) {
  constexpr int kShared = 0;
  const Layout layout = op.shared_layout(1);
  const Tensor slopes = op.weights(1);
  expect_valid(!op.fields().flag(kShared) || slopes.count() == 1,
               "its channels share a slope, but it has {}", slopes.count());
  const Shape shape =
      layout == Layout::stored ? Shape{slopes.count()} : Shape{slopes.count(), 1, 1};
  op.set_output(op.add("PRelu", {op.input(0, layout), op.constant(slopes.reshaped(shape))}),
                layout);
}

void softmax_along(Primitive& op, const std::string& type, int64_t axis) {
  op.set_output(op.add(type, {op.input(0)}, {{"axis", axis}}));
}

void softmax(Primitive& op) {
  const Shape axes = op.integers(0);
  expect_implemented(axes.size() == 1, "only one axis is supported");
  softmax_along(op, "Softmax", axes[0]);
}

}  // namespace

Name activate(Primitive& op, const Name& x, int field) {
  const int type = op.choice(field);
  switch (static_cast<ActivationType>(type)) {
    case ActivationType::none:
      return x;
    case ActivationType::relu:
      return op.add("Relu", {x});
    case ActivationType::sigmoid:
      return op.add("Sigmoid", {x});
    case ActivationType::relu6:
      return clip(op, x, 0, 6);
    case ActivationType::softplus:
      return op.add("Softplus", {x});
    case ActivationType::tanh:
      return op.add("Tanh", {x});
    case ActivationType::hard_swish:
      return op.add("HardSwish", {x});
    case ActivationType::hard_sigmoid:
      return op.add("HardSigmoid", {x}, {{"alpha", 1.0 / 6}});
    case ActivationType::swish:
      return op.add("Mul", {x, op.add("Sigmoid", {x})});
    default:
      fail(ErrorCode::unsupported, "activation type {} is not supported", type);
  }
}

Rules activation_rules() {
  return {{"Activation", activation},
          {"LogSoftmax", [](Primitive& op) { softmax_along(op, "LogSoftmax", op.integer(0)); }},
          {"PReLUFusion", parametric_relu},
          {"Softmax", softmax}};
}

}  // namespace taut::mindspore

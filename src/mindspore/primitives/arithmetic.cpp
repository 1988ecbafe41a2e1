// Elementwise primitives, which work in the layout that their inputs have.
#include "mindspore/primitive.h"

namespace taut::mindspore {
namespace {

using Formula = std::function<Name(Primitive&, const Names&)>;

Rules::mapped_type elementwise(int count, Formula formula) {
  return [count, formula = std::move(formula)](Primitive& op) {
    expect_implemented(op.input_count() == count, "its form with {} input{} is not supported",
                       op.input_count(), op.input_count() == 1 ? "" : "s");
    const Layout layout = op.shared_layout(count);
    op.set_output(formula(op, op.inputs(layout)), layout);
    const auto ranks = transformed(axis_range(0, count), [&](int i) { return op.rank(i); });
    if (!contains(ranks, -1)) op.set_output_rank(std::ranges::max(ranks));
  };
}

Formula as(const std::string& type) {
  return [type](Primitive& op, const Names& x) { return op.add(type, x); };
}

Formula activated(const std::string& type) {
  return [type](Primitive& op, const Names& x) { return activate(op, op.add(type, x), 0); };
}

Name scaled_and_shifted(Primitive& op, Name x, double scale, double shift) {
  if (scale != 1) x = op.add("Mul", {x, op.scalar_like(scale, x)});
  return shift == 0 ? x : op.add("Add", {x, op.scalar_like(shift, x)});
}

Name power(Primitive& op, const Names& x) {
  enum Field { scale, shift };
  return op.add("Pow", {scaled_and_shifted(op, x[0], op.real(scale, 1), op.real(shift)), x[1]});
}

Name exponential(Primitive& op, const Names& x) {
  enum Field { base, scale, shift };
  expect_implemented(op.real(base, -1) == -1, "only the natural base is supported");
  return op.add("Exp", {scaled_and_shifted(op, x[0], op.real(scale, 1), op.real(shift))});
}

Name combination(Primitive& op, const Names& x) {
  constexpr std::array kTypes{"Mul", "Add", "Max"};
  const int mode = op.choice(0);
  expect_implemented(mode >= 0 && mode < length(kTypes), "mode {} is not supported", mode);
  return op.add(kTypes[mode], x);
}

Name truncated_remainder(Primitive& op, const Names& x) {
  return op.add("Mod", x, {{"fmod", int64_t{1}}});
}

/// Halves go away from zero, where ONNX's go to the even neighbour.
Name round_half_away(Primitive& op, const Names& x) {
  const Name nearest = op.add("Round", x);
  const Name distance = op.add("Abs", {op.add("Sub", {x[0], nearest})});
  const Name half = op.scalar_like(0.5, x[0]);
  const Name away = op.add("Add", {x[0], op.add("Mul", {op.add("Sign", x), half})});
  return op.add("Where", {op.add("Equal", {distance, half}), away, nearest});
}

void cast(Primitive& op) {
  const DataType type = element_type(op.constant_integer(1));
  expect_implemented(type != DataType::float16, "float16 is supported only for weights");
  const Layout layout = op.shared_layout(1);
  op.set_output(op.cast(op.input(0, layout), type), layout);
}

}  // namespace

Rules arithmetic_rules() {
  Rules rules{
      {"AddFusion", elementwise(2, activated("Add"))},
      {"BiasAdd", elementwise(2,
                              [](Primitive& op, const Names& x) {
                                op.fields().ignore(
                                    {0});  // whatever the format, the bias lies along the last axis
                                return op.add("Add", x);
                              })},
      {"Cast", cast},
      {"DivFusion", elementwise(2, activated("Div"))},
      {"Eltwise", elementwise(2, combination)},
      {"ExpFusion", elementwise(1, exponential)},
      {"GreaterEqual", elementwise(2, as("GreaterOrEqual"))},
      {"LessEqual", elementwise(2, as("LessOrEqual"))},
      {"LogicalAnd", elementwise(2, as("And"))},
      {"LogicalNot", elementwise(1, as("Not"))},
      {"LogicalOr", elementwise(2, as("Or"))},
      {"Maximum", elementwise(2, as("Max"))},
      {"Minimum", elementwise(2, as("Min"))},
      {"Mod", elementwise(2, truncated_remainder)},
      {"MulFusion", elementwise(2, activated("Mul"))},
      {"NotEqual",
       elementwise(
           2, [](Primitive& op, const Names& x) { return op.add("Not", {op.add("Equal", x)}); })},
      {"PowFusion", elementwise(2, power)},
      {"RealDiv", elementwise(2, as("Div"))},
      {"Round", elementwise(1, round_half_away)},
      {"Rsqrt",
       elementwise(1, [](Primitive& op,
                         const Names& x) { return op.add("Reciprocal", {op.add("Sqrt", x)}); })},
      {"Square", elementwise(1,
                             [](Primitive& op, const Names& x) {
                               return op.add("Mul", {x[0], x[0]});
                             })},
      {"SubFusion", elementwise(2, activated("Sub"))},
      {"Where", elementwise(3, as("Where"))}};
  for (const char* name :
       {"Abs", "Ceil", "Cos", "Erf", "Floor", "Log", "Neg", "Reciprocal", "Sin", "Sqrt"})
    rules[name] = elementwise(1, as(name));
  for (const char* name : {"Equal", "Greater", "Less"}) rules[name] = elementwise(2, as(name));
  return rules;
}

}  // namespace taut::mindspore

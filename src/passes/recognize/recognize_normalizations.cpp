// `simplify` has already reduced the spellings: powers are products, a division by a square root
// is a product with rsqrt, and a sum over its count is a mean.
#include "passes/patterns.h"

namespace taut::passes {
namespace {

/// A statistic of `of` over `axes`.
struct Statistic {
  Value of;
  Axes axes;
};

std::optional<Statistic> match_reduction(Value value, Reduction reduction) {
  value = skip_float_casts(value);
  const auto* reduce = value.as<op::Reduce>();
  if (reduce == nullptr || reduce->reduction != reduction) return std::nullopt;
  return Statistic{skip_float_casts(value.operand()), reduce->axes};
}

bool is_reduction_of(Value value, Reduction reduction, Value x, const Axes& axes) {
  const auto found = match_reduction(value, reduction);
  return found && found->of == x && found->axes == axes;
}

/// x, for x * x.
Value match_square(Value value) {
  return is_square(value) ? skip_float_casts(value.operand()) : Value();
}

/// x, for x minus its own statistic.
Value match_shifted(Value value, Reduction reduction, const Axes& axes) {
  if (!value.is(Function::subtract)) return {};
  const Value x = skip_float_casts(value.operand(0));
  return is_reduction_of(value.operand(1), reduction, x, axes) ? x : Value();
}

/// The axes, if `variance` is the mean square of `deviation`.
std::optional<Axes> match_variance(Value variance, Value deviation) {
  // Some frameworks compute it as mean(x * x) - mean(x) * mean(x), and clamp that at 0.
  if (variance.is(Function::relu)) variance = variance.operand();
  const bool by_moments = variance.is(Function::subtract);
  const auto squares =
      match_reduction(by_moments ? variance.operand(0) : variance, Reduction::mean);
  const Value squared = squares ? match_square(squares->of) : Value();
  if (!squared) return std::nullopt;
  if (!by_moments) return squared == deviation ? std::optional(squares->axes) : std::nullopt;
  const Value mean = match_square(variance.operand(1));
  const bool matches = mean && is_reduction_of(mean, Reduction::mean, squared, squares->axes) &&
                       match_shifted(deviation, Reduction::mean, squares->axes) == squared;
  return matches ? std::optional(squares->axes) : std::nullopt;
}

Value recognize_norm(Value value) {
  const auto is_rsqrt = [](Value x) { return skip_float_casts(x).is(Function::rsqrt); };
  const auto factors = match_either(value, Function::multiply, is_rsqrt);
  if (!factors) return {};
  const Value deviation = skip_float_casts(factors->first);
  Value variance = skip_float_casts(skip_float_casts(factors->second).operand());
  double epsilon = 0;
  if (const auto sum = match_either(variance, Function::add, ir::is_scalar)) {
    variance = skip_float_casts(sum->first);
    epsilon = *scalar_of(sum->second);
  }
  const auto axes = match_variance(variance, deviation);
  if (!axes || deviation.shape() != value.shape()) return {};
  const Value uncentered = match_shifted(deviation, Reduction::mean, *axes);
  const op::Normalize norm{*axes, epsilon, static_cast<bool>(uncentered)};
  return cast(value.graph().add(norm, {widen(uncentered ? uncentered : deviation)}),
              value.element());
}

Value recognize_softmax(Value value) {
  if (!value.is(Function::divide)) return {};
  const Value exponentials = skip_float_casts(value.operand(0));
  const auto total = match_reduction(value.operand(1), Reduction::sum);
  if (!exponentials.is(Function::exp) || !total || total->of != exponentials) return {};
  // Without the shift, a row that overflows or vanishes gives NaN and zeros, which softmax does
  // not.
  const Value x = match_shifted(exponentials.operand(), Reduction::max, total->axes);
  if (!x) return {};
  return cast(value.graph().add(op::Softmax{total->axes}, {x}), value.element());
}

/// The other operand of a product with a positive number, and that number. It may be 1.
std::pair<Value, double> split_factor(Value value) {
  const double factor = value.is(Function::multiply) ? scalar_of(value.operand(1)).value_or(0) : 0;
  return factor > 0 ? std::pair(value.operand(0), factor) : std::pair(value, 1.0);
}

/// A softmax subtracts each row's maximum itself. Some models do so first, on a smaller scale, as
/// in CogView's PB-Relax (arXiv:2105.13290). Without the shift, only a larger scale could overflow.
Value drop_softmax_shift(Value value) {
  const auto* softmax = value.as<op::Softmax>();
  if (softmax == nullptr) return {};
  const auto [shifted, outer] = split_factor(value.operand());
  const Value scaled = match_shifted(shifted, Reduction::max, softmax->axes);
  if (!scaled || scaled.element() != value.element()) return {};
  const auto [x, inner] = split_factor(scaled);
  const double factor = outer * inner;
  if (factor > 1 || x.shape() != value.shape()) return {};
  return value.graph().add(*softmax, {factor == 1 ? x : x * factor});
}

}  // namespace

void recognize_normalizations(Graph& graph) {
  graph.rewrite([](Value value) {
    for (const auto rule : {recognize_norm, recognize_softmax, drop_softmax_shift}) {
      if (const Value found = rule(value)) return found;
    }
    return Value();
  });
}

}  // namespace taut::passes

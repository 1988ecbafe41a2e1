#include "ir/function.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/tensor.h"

namespace taut::ir {
namespace {

using std::uint64_t;

constexpr FunctionRow real(std::string_view name, double (*body)(double, double)) {
  return {name, 1, false, body};
}

template <class Body>
constexpr FunctionRow any(std::string_view name, int arity, Body body) {
  return {name, arity, false, body, body, body};
}

template <class Body>
constexpr FunctionRow comparison(std::string_view name, Body body) {
  return {name, 2, true, body, body, body};
}

template <class Body>
constexpr FunctionRow bitwise(std::string_view name, Body body) {
  return {name, 2, false, nullptr, body, body};
}

/// Integers overflow by wrapping, which C++ promises only for unsigned ones.
template <class T>
auto wrapping(T value) {
  return static_cast<std::conditional_t<std::is_integral_v<T>, uint64_t, T>>(value);
}

template <class T>
bool is_nan(T value) {
  return std::isnan(static_cast<double>(value));
}

template <class T>
bool is_minus_one(T value) {
  return std::is_signed_v<T> && value == static_cast<T>(-1);
}

/// Integer division truncates, and gives 0 for a divisor of 0.
template <class T>
T divide(T a, T b) {
  if (std::is_integral_v<T> && b == 0) return 0;
  return is_minus_one(b) ? static_cast<T>(-wrapping(a)) : a / b;
}

/// Has the sign of the dividend.
template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 || is_minus_one(b) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    if (exponent < T{0} && base != 1 && !is_minus_one(base)) return 0;
    uint64_t result = 1;
    for (uint64_t square = base, bits = exponent; bits != 0; bits >>= 1, square *= square) {
      if ((bits & 1) != 0) result *= square;
    }
    return static_cast<T>(result);
  } else {
    return std::pow(base, exponent);
  }
}

double gelu_tanh(double x, double /*unused*/) {
  const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return 0.5 * x * (1 + std::tanh(inner));
}

// In the order of the enumeration.
constexpr std::array kFunctions{
    any("copy", 1, []<class T>(T x, T) -> T { return x; }),
    any("negate", 1, []<class T>(T x, T) -> T { return -wrapping(x); }),
    any("abs", 1, []<class T>(T x, T) -> T { return x <= 0 ? 0 - wrapping(x) : wrapping(x); }),
    any("sign", 1, []<class T>(T x, T) -> T { return x > 0 ? 1 : (x < T{0} ? T(-1) : x); }),
    real("floor", [](double x, double) { return std::floor(x); }),
    real("ceil", [](double x, double) { return std::ceil(x); }),
    real("round", [](double x, double) { return std::nearbyint(x); }),
    real("sqrt", [](double x, double) { return std::sqrt(x); }),
    real("rsqrt", [](double x, double) { return 1 / std::sqrt(x); }),
    real("exp", [](double x, double) { return std::exp(x); }),
    real("log", [](double x, double) { return std::log(x); }),
    real("sin", [](double x, double) { return std::sin(x); }),
    real("cos", [](double x, double) { return std::cos(x); }),
    real("tanh", [](double x, double) { return std::tanh(x); }),
    real("erf", [](double x, double) { return std::erf(x); }),
    real("asin", [](double x, double) { return std::asin(x); }),
    real("acos", [](double x, double) { return std::acos(x); }),
    real("atan", [](double x, double) { return std::atan(x); }),
    real("sinh", [](double x, double) { return std::sinh(x); }),
    real("cosh", [](double x, double) { return std::cosh(x); }),
    real("asinh", [](double x, double) { return std::asinh(x); }),
    real("acosh", [](double x, double) { return std::acosh(x); }),
    real("atanh", [](double x, double) { return std::atanh(x); }),
    any("relu", 1, []<class T>(T x, T) -> T { return x < T{0} ? 0 : x; }),
    real("sigmoid", [](double x, double) { return 1 / (1 + std::exp(-x)); }),
    real("silu", [](double x, double) { return x / (1 + std::exp(-x)); }),
    real("gelu", [](double x, double) { return 0.5 * x * std::erfc(-x / std::numbers::sqrt2); }),
    real("gelu_tanh", gelu_tanh),
    FunctionRow{"is_nan", 1, true, [](double x, double) { return std::isnan(x) ? 1.0 : 0.0; }},
    any("add", 2, []<class T>(T a, T b) -> T { return wrapping(a) + wrapping(b); }),
    any("subtract", 2, []<class T>(T a, T b) -> T { return wrapping(a) - wrapping(b); }),
    any("multiply", 2, []<class T>(T a, T b) -> T { return wrapping(a) * wrapping(b); }),
    any("divide", 2, []<class T>(T a, T b) -> T { return divide(a, b); }),
    any("remainder", 2, []<class T>(T a, T b) -> T { return truncated_remainder(a, b); }),
    any("power", 2, []<class T>(T a, T b) -> T { return power(a, b); }),
    any("min", 2, []<class T>(T a, T b) -> T { return a < b || is_nan(a) ? a : b; }),
    any("max", 2, []<class T>(T a, T b) -> T { return a > b || is_nan(a) ? a : b; }),
    comparison("equal", []<class T>(T a, T b) -> T { return a == b; }),
    comparison("less", []<class T>(T a, T b) -> T { return a < b; }),
    comparison("less_equal", []<class T>(T a, T b) -> T { return a <= b; }),
    bitwise("bit_and", []<class T>(T a, T b) -> T { return a & b; }),
    bitwise("bit_or", []<class T>(T a, T b) -> T { return a | b; }),
    bitwise("bit_xor", []<class T>(T a, T b) -> T { return a ^ b; }),
    FunctionRow{"select", 3},
};
static_assert(kFunctions.size() == static_cast<std::size_t>(Function::select) + 1);

constexpr std::array<std::string_view, 5> kReductions{"sum", "mean", "product", "min", "max"};

}  // namespace

const FunctionRow& row(Function function) {
  return kFunctions.at(static_cast<std::size_t>(function));
}

std::string to_string(Function function) { return std::string(row(function).name); }

std::optional<Function> parse_function(std::string_view name) {
  const auto found = std::ranges::find(kFunctions, name, &FunctionRow::name) - kFunctions.begin();
  return found < length(kFunctions) ? std::optional(static_cast<Function>(found)) : std::nullopt;
}

std::string to_string(Reduction reduction) {
  return std::string(kReductions.at(static_cast<std::size_t>(reduction)));
}

std::optional<Reduction> parse_reduction(std::string_view name) {
  const auto found = std::ranges::find(kReductions, name) - kReductions.begin();
  return found < length(kReductions) ? std::optional(static_cast<Reduction>(found)) : std::nullopt;
}

Function combiner(Reduction reduction) {
  if (reduction == Reduction::min) return Function::min;
  if (reduction == Reduction::max) return Function::max;
  return reduction == Reduction::product ? Function::multiply : Function::add;
}

Tensor identity(Reduction reduction, DataType type) {
  if (reduction != Reduction::min && reduction != Reduction::max) {
    return scalar_tensor(type, reduction == Reduction::product ? 1 : 0);
  }
  const bool highest = reduction == Reduction::min;
  const double infinity = std::numeric_limits<double>::infinity();
  if (is_float(type)) return scalar_tensor(type, highest ? infinity : -infinity);
  const bool is_signed = short_name(type).starts_with('i');
  const uint64_t lowest = is_signed ? uint64_t{1} << (8 * element_bytes(type) - 1) : 0;
  return Tensor({}, std::vector{highest ? ~lowest : lowest}).cast(type);
}

}  // namespace taut::ir

#include "backends/cpu/run/simd.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/simd_maps.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace taut::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using ir::Function;
using Tag = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Tag>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vector all(float value) { return hn::Set(Tag(), value); }

/// Horner's rule, from the highest coefficient down.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float first, Rest... rest) {
  Vector sum = all(first);
  ((sum = hn::MulAdd(sum, x, all(rest))), ...);
  return sum;
}

HWY_INLINE Vector keep_nan(Vector a, Vector b, Vector otherwise) {
  return hn::IfThenElse(hn::Or(hn::IsNaN(a), hn::IsNaN(b)), hn::Add(a, b), otherwise);
}

/// exp(r) - 1 for |r| up to ln(2) / 2, by its series.
HWY_INLINE Vector small_expm1(Vector r) {
  return hn::Mul(
      r, polynomial(r, 1 / 5040.0F, 1 / 720.0F, 1 / 120.0F, 1 / 24.0F, 1 / 6.0F, 0.5F, 1.0F));
}

/// Within 2 ulp. Results below the normal range are 0, which also keeps them from being slow.
HWY_INLINE Vector exponential(Vector x) {
  const hn::RebindToSigned<Tag> integers;
  const Vector clamped = hn::IfThenElse(hn::Gt(x, all(89)), all(89), x);
  const Vector n = hn::Round(hn::Mul(clamped, all(1.442695041F)));
  const Vector r = hn::MulAdd(n, all(2.12194440e-4F), hn::MulAdd(n, all(-0.693359375F), clamped));
  // Twice 2^(n - 1), since 2^128 is not a float; and 2^n itself at the lower end.
  const auto positive = hn::Gt(n, all(0));
  const auto exponent =
      hn::ConvertTo(integers, hn::Add(n, hn::IfThenElse(positive, all(126), all(127))));
  const Vector mantissa =
      hn::Mul(hn::Add(small_expm1(r), all(1)), hn::IfThenElse(positive, all(2), all(1)));
  return hn::IfThenZeroElse(hn::Lt(x, all(-87.3F)),
                            hn::Mul(mantissa, hn::BitCast(Tag(), hn::ShiftLeft<23>(exponent))));
}

HWY_INLINE Vector sigmoid(Vector x) {
  return hn::Div(all(1), hn::Add(all(1), exponential(hn::Neg(x))));
}

HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  const Vector twice = hn::Mul(hn::Abs(x), all(-2));
  const Vector e = hn::IfThenElse(hn::Gt(twice, all(-0.34F)), small_expm1(twice),
                                  hn::Sub(exponential(twice), all(1)));
  return hn::CopySign(hn::Div(e, hn::Add(e, all(2))), x);
}

/// erfc for a >= 0, within 1.5e-7: Abramowitz and Stegun, formula 7.1.26.
HWY_INLINE Vector complementary_erf(Vector a) {
  const Vector t = hn::Div(all(1), hn::MulAdd(a, all(0.3275911F), all(1)));
  const Vector series =
      polynomial(t, 1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F);
  return hn::Mul(hn::Mul(series, t), exponential(hn::Neg(hn::Mul(a, a))));
}

HWY_INLINE Vector error_function(Vector x) {
  // Near 0 the series keeps the relative precision that 1 - erfc loses.
  const Vector series = polynomial(hn::Mul(x, x), -8.548327e-4F, 5.223978e-3F, -2.686617e-2F,
                                   0.11283792F, -0.37612639F, 1.12837917F);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), all(0.5F)), hn::Mul(x, series),
                        hn::CopySign(hn::Sub(all(1), complementary_erf(hn::Abs(x))), x));
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector tail = hn::Mul(all(0.5F), complementary_erf(hn::Mul(hn::Abs(x), all(0.70710678F))));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, all(0)), tail, hn::Sub(all(1), tail)));
}

template <Function kFunction>
HWY_INLINE Vector apply(Vector a, Vector b) {
  // clang-format off
  switch (kFunction) {
    case Function::negate: return hn::Neg(a);
    case Function::abs: return hn::Abs(a);
    case Function::round: return hn::Round(a);
    case Function::sqrt: return hn::Sqrt(a);
    case Function::rsqrt: return hn::Div(all(1), hn::Sqrt(a));
    case Function::exp: return exponential(a);
    case Function::tanh: return hyperbolic_tangent(a);
    case Function::erf: return error_function(a);
    case Function::relu: return hn::IfThenZeroElse(hn::Lt(a, all(0)), a);
    case Function::sigmoid: return sigmoid(a);
    case Function::silu: return hn::Mul(a, sigmoid(a));
    case Function::gelu: return gelu(a);
    case Function::gelu_tanh: return hn::Mul(a, sigmoid(hn::Mul(a, polynomial(hn::Mul(a, a), 0.0713548163F, 1.59576912F))));
    case Function::add: return hn::Add(a, b);
    case Function::subtract: return hn::Sub(a, b);
    case Function::multiply: return hn::Mul(a, b);
    case Function::divide: return hn::Div(a, b);
    case Function::min: return keep_nan(a, b, hn::Min(a, b));
    default: return keep_nan(a, b, hn::Max(a, b));
  }
  // clang-format on
}

/// The last, partial vector of an array, filled up.
HWY_INLINE Vector load_rest(const float* from, std::int64_t count, float filler) {
  std::array<float, 16> padded;
  padded.fill(filler);
  std::copy_n(from, count, padded.data());
  return hn::LoadU(Tag(), padded.data());
}

HWY_INLINE void store_rest(Vector values, float* to, std::int64_t count) {
  std::array<float, 16> padded;
  hn::StoreU(values, Tag(), padded.data());
  std::copy_n(padded.data(), count, to);
}

template <Function kFunction>
void map(const float* a, const float* b, float* result, std::int64_t count) {
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(Tag()));
  std::int64_t i = 0;
  for (; i + lanes <= count; i += lanes)
    hn::StoreU(apply<kFunction>(hn::LoadU(Tag(), a + i), hn::LoadU(Tag(), b + i)), Tag(),
               result + i);
  if (i < count)
    store_rest(apply<kFunction>(load_rest(a + i, count - i, 1), load_rest(b + i, count - i, 1)),
               result + i, count - i);
}

template <Function... kFunctions>
Map find_among(Function function) {
  Map found = nullptr;
  ((found = function == kFunctions ? map<kFunctions> : found), ...);
  return found;
}

Map find_map_here(Function function) {
  using F = Function;
  return find_among<F::negate, F::abs, F::round, F::sqrt, F::rsqrt, F::exp, F::tanh, F::erf,
                    F::relu, F::sigmoid, F::silu, F::gelu, F::gelu_tanh, F::add, F::subtract,
                    F::multiply, F::divide, F::min, F::max>(function);
}

float exponentiate_row_here(float* row, std::int64_t count) {
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(Tag()));
  const std::int64_t whole = count / lanes * lanes;
  const Vector rest = load_rest(row + whole, count - whole, -kInfinity);
  Vector largest = rest;
  for (std::int64_t i = 0; i < whole; i += lanes)
    largest = hn::Max(largest, hn::LoadU(Tag(), row + i));
  largest = hn::MaxOfLanes(Tag(), largest);
  const Vector shift = hn::IfThenZeroElse(hn::Eq(largest, all(-kInfinity)), largest);

  Vector total = exponential(hn::Sub(rest, shift));
  store_rest(total, row + whole, count - whole);
  for (std::int64_t i = 0; i < whole; i += lanes) {
    const Vector e = exponential(hn::Sub(hn::LoadU(Tag(), row + i), shift));
    hn::StoreU(e, Tag(), row + i);
    total = hn::Add(total, e);
  }
  return hn::GetLane(hn::SumOfLanes(Tag(), total));
}

}  // namespace taut::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taut::cpu::simd {

HWY_EXPORT(find_map_here);
HWY_EXPORT(exponentiate_row_here);

Map find_map(ir::Function function) { return HWY_DYNAMIC_DISPATCH(find_map_here)(function); }
float exponentiate_row(float* row, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(exponentiate_row_here)(row, count);
}

}  // namespace taut::cpu::simd
#endif

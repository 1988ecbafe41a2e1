#include "backends/cpu/run/simd.h"

#include <algorithm>
#include <cmath>
#include <limits>

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/run/simd_maps.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/run/simd_partial-inl.h"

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

/// As `exponential` in fewer steps, but infinite from 88.4 on.
HWY_INLINE Vector exponential_term(Vector x) {
  constexpr float kMagic = 0x1.8p23F + 127;  // adding it leaves a biased exponent in the low bits
  const Vector clamped = hn::IfThenElse(hn::Gt(x, all(88.7F)), all(88.7F), x);
  const Vector biased = hn::MulAdd(clamped, all(1.442695041F), all(kMagic));
  const Vector n = hn::Sub(biased, all(kMagic));
  const Vector r = hn::MulAdd(n, all(2.12194440e-4F), hn::MulAdd(n, all(-0.693359375F), clamped));
  // A minimax fit, within 1e-7.
  const Vector mantissa =
      polynomial(r, 8.29030823e-3F, 4.18979651e-2F, 0.166676365F, 0.499991493F, 0.999999707F, 1.0F);
  const auto power = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<Tag>(), biased));
  return hn::IfThenZeroElse(hn::Lt(x, all(-87.3F)), hn::Mul(hn::BitCast(Tag(), power), mantissa));
}

/// x * sigmoid(y)
HWY_INLINE Vector gated(Vector x, Vector y) {
  return hn::Div(x, hn::Add(all(1), exponential_term(hn::Neg(y))));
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
  return hn::Mul(hn::Mul(series, t), exponential_term(hn::Neg(hn::Mul(a, a))));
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
    case Function::sigmoid: return gated(all(1), a);
    case Function::silu: return gated(a, a);
    case Function::gelu: return gelu(a);
    case Function::gelu_tanh: return gated(a, hn::Mul(a, polynomial(hn::Mul(a, a), 0.0713548163F, 1.59576912F)));
    case Function::add: return hn::Add(a, b);
    case Function::subtract: return hn::Sub(a, b);
    case Function::multiply: return hn::Mul(a, b);
    case Function::divide: return hn::Div(a, b);
    case Function::min: return keep_nan(a, b, hn::Min(a, b));
    default: return keep_nan(a, b, hn::Max(a, b));
  }
  // clang-format on
}

template <Function kFunction>
void map(const float* a, const float* b, float* result, std::int64_t count) {
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(Tag()));
  std::int64_t i = 0;
#pragma GCC unroll 2
  for (; i + lanes <= count; i += lanes)
    hn::StoreU(apply<kFunction>(hn::LoadU(Tag(), a + i), hn::LoadU(Tag(), b + i)), Tag(),
               result + i);
  if (i < count)
    store_first(apply<kFunction>(load_first(Tag(), a + i, count - i, 1),
                                 load_first(Tag(), b + i, count - i, 1)),
                Tag(), result + i, count - i);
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

void select_by_order_here(bool or_equal, const float* a, const float* b, const float* if_true,
                          const float* if_false, float* result, std::int64_t count) {
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(Tag()));
  std::int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const Vector x = hn::LoadU(Tag(), a + i);
    const Vector y = hn::LoadU(Tag(), b + i);
    hn::StoreU(hn::IfThenElse(or_equal ? hn::Le(x, y) : hn::Lt(x, y), hn::LoadU(Tag(), if_true + i),
                              hn::LoadU(Tag(), if_false + i)),
               Tag(), result + i);
  }
  for (; i < count; ++i)
    result[i] = (or_equal ? a[i] <= b[i] : a[i] < b[i]) ? if_true[i] : if_false[i];
}

template <Function kFunction>
HWY_INLINE float reduce_row(const float* row, std::int64_t width) {
  constexpr bool kAdds = kFunction == Function::add;
  constexpr float kIdentity = kAdds ? 0 : (kFunction == Function::max ? -kInfinity : kInfinity);
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(Tag()));
  Vector totals[4] = {all(kIdentity), all(kIdentity), all(kIdentity), all(kIdentity)};
  std::int64_t i = 0;
  for (; i + 4 * lanes <= width; i += 4 * lanes) {
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v)
      totals[v] = apply<kFunction>(totals[v], hn::LoadU(Tag(), row + i + v * lanes));
  }
  Vector total = apply<kFunction>(apply<kFunction>(totals[0], totals[1]),
                                  apply<kFunction>(totals[2], totals[3]));
  for (; i + lanes <= width; i += lanes) total = apply<kFunction>(total, hn::LoadU(Tag(), row + i));
  if (i < width && width >= lanes) {  // the last vector, less what it shares with the one before
    const auto is_taken = hn::FirstN(Tag(), lanes - (width - i));
    total = apply<kFunction>(
        total, hn::IfThenElse(is_taken, all(kIdentity), hn::LoadU(Tag(), row + width - lanes)));
  } else if (i < width) {
    total = load_first(Tag(), row, width, kIdentity);
  }
  if (kAdds) return hn::GetLane(hn::SumOfLanes(Tag(), total));
  if (!hn::AllFalse(Tag(), hn::IsNaN(total))) return std::numeric_limits<float>::quiet_NaN();
  return hn::GetLane(kFunction == Function::max ? hn::MaxOfLanes(Tag(), total)
                                                : hn::MinOfLanes(Tag(), total));
}

template <Function kFunction>
void reduce_rows(const float* rows, std::int64_t count, std::int64_t width, float* totals) {
  for (std::int64_t i = 0; i < count; ++i)
    totals[i] = reduce_row<kFunction>(rows + i * width, width);
}

RowReduction find_row_reduction_here(Function combiner) {
  if (combiner == Function::add) return reduce_rows<Function::add>;
  if (combiner == Function::max) return reduce_rows<Function::max>;
  return combiner == Function::min ? reduce_rows<Function::min> : nullptr;
}

void add_score_bias_here(float* scores, std::int64_t count, float scale, const float* bias,
                         std::int64_t stride, float hiding) {
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(Tag()));
  std::int64_t i = 0;
  for (; stride == 1 && i + lanes <= count; i += lanes) {
    const Vector own = hn::LoadU(Tag(), bias + i);
    const Vector sum = hn::MulAdd(hn::LoadU(Tag(), scores + i), all(scale), own);
    hn::StoreU(hn::IfThenElse(hn::Le(own, all(hiding)), own, sum), Tag(), scores + i);
  }
  for (; i < count; ++i) {
    const float own = bias[i * stride];
    scores[i] = own <= hiding ? own : scores[i] * scale + own;
  }
}

bool softmax_row_here(float* scores, std::int64_t count, float scale) {
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(Tag()));
  const std::int64_t whole = count / lanes * lanes;
  Vector rest = all(-kInfinity);
  if (whole < count) {
    rest = hn::IfThenElse(hn::FirstN(Tag(), count - whole),
                          hn::Mul(load_first(Tag(), scores + whole, count - whole, 0), all(scale)),
                          rest);
  }
  Vector largest = rest;
  for (std::int64_t i = 0; i < whole; i += lanes) {
    const Vector scaled = hn::Mul(hn::LoadU(Tag(), scores + i), all(scale));
    hn::StoreU(scaled, Tag(), scores + i);
    largest = hn::Max(largest, scaled);
  }
  largest = hn::MaxOfLanes(Tag(), largest);
  const Vector shift = hn::IfThenZeroElse(hn::Eq(largest, all(-kInfinity)), largest);

  rest = whole < count ? exponential_term(hn::Sub(rest, shift)) : all(0);
  Vector totals = rest;
  for (std::int64_t i = 0; i < whole; i += lanes) {
    const Vector e = exponential_term(hn::Sub(hn::LoadU(Tag(), scores + i), shift));
    hn::StoreU(e, Tag(), scores + i);
    totals = hn::Add(totals, e);
  }
  const float total = hn::GetLane(hn::SumOfLanes(Tag(), totals));
  const Vector share = all(total == 0 ? 0 : 1 / total);
  for (std::int64_t i = 0; i < whole; i += lanes)
    hn::StoreU(hn::Mul(hn::LoadU(Tag(), scores + i), share), Tag(), scores + i);
  if (whole < count) store_first(hn::Mul(rest, share), Tag(), scores + whole, count - whole);
  return total != 0;
}

}  // namespace taut::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taut::cpu::simd {

HWY_EXPORT(find_map_here);
HWY_EXPORT(select_by_order_here);
HWY_EXPORT(find_row_reduction_here);
HWY_EXPORT(add_score_bias_here);
HWY_EXPORT(softmax_row_here);

Map find_map(ir::Function function) { return HWY_DYNAMIC_DISPATCH(find_map_here)(function); }
void select_by_order(bool or_equal, const float* a, const float* b, const float* if_true,
                     const float* if_false, float* result, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(select_by_order_here)(or_equal, a, b, if_true, if_false, result, count);
}
RowReduction find_row_reduction(ir::Function combiner) {
  return HWY_DYNAMIC_DISPATCH(find_row_reduction_here)(combiner);
}
void add_score_bias(float* scores, std::int64_t count, float scale, const float* bias,
                    std::int64_t stride, float hiding) {
  HWY_DYNAMIC_DISPATCH(add_score_bias_here)(scores, count, scale, bias, stride, hiding);
}
bool softmax_row(float* scores, std::int64_t count, float scale) {
  return HWY_DYNAMIC_DISPATCH(softmax_row_here)(scores, count, scale);
}

}  // namespace taut::cpu::simd
#endif

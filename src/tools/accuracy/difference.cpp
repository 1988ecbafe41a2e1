#include "tools/accuracy/difference.h"

#include <cmath>

#include "base/error.h"
#include "base/tensor.h"

namespace taut::tools {
namespace {

constexpr double kOtherTolerance = 1e-5;  // when only the absolute or the relative one is given

Tensor readable(const Tensor& tensor) {
  return is_narrow(tensor.type()) ? tensor.cast(DataType::float32) : tensor;
}

bool are_masks(double got, double expected) { return expected <= -1e9 && got <= -1e4; }

/// Doubles cannot tell all 64-bit integers apart.
int64_t count_unequal(const Tensor& got, const Tensor& expected) {
  const std::vector<int64_t> ours = to_integers(got);
  const std::vector<int64_t> theirs = to_integers(expected);
  return std::transform_reduce(ours.begin(), ours.end(), theirs.begin(), int64_t{0}, std::plus<>(),
                               std::not_equal_to<>());
}

Difference measure_elements(const Tensor& got, const Tensor& expected, const Tolerances& tolerances,
                            bool forgives_masks) {
  const double absolute = tolerances.absolute.value_or(kOtherTolerance);
  const double relative = tolerances.relative.value_or(kOtherTolerance);
  const std::vector<double> ours = to_reals(got);
  const std::vector<double> theirs = to_reals(expected);
  Difference result{.count = got.count()};
  double errors = 0, our_squares = 0, their_squares = 0, products = 0;
  for (int64_t i = 0; i < result.count; ++i) {
    const double a = ours[i], b = theirs[i];
    if (forgives_masks && are_masks(a, b)) continue;
    if (std::isfinite(b)) result.magnitude = std::max(result.magnitude, std::abs(b));
    if (!std::isfinite(a) || !std::isfinite(b)) {
      if (a != b && !(std::isnan(a) && std::isnan(b))) ++result.not_finite;
      continue;
    }
    const double error = std::abs(a - b);
    if (error > absolute && error > relative * std::abs(b)) ++result.beyond;
    result.absolute = std::max(result.absolute, error);
    if (b != 0) result.relative = std::max(result.relative, error / std::abs(b));
    errors += error * error;
    our_squares += a * a;
    their_squares += b * b;
    products += a * b;
  }
  if (errors == 0) return result;
  const double norms = std::sqrt(our_squares) * std::sqrt(their_squares);
  result.l2 =
      std::sqrt(errors / (their_squares > 0 ? their_squares : static_cast<double>(result.count)));
  result.cosine = norms > 0 ? products / norms : 0;
  return result;
}

}  // namespace

Difference measure(const Tensor& got, const Tensor& expected, const Tolerances& tolerances,
                   bool forgives_masks) {
  if (got.shape() != expected.shape()) {
    return {.mismatch = format("its shape is {}, and should be {}", shape_text(got.shape()),
                               shape_text(expected.shape())),
            .agrees = false};
  }
  const Tensor ours = readable(got);
  const Tensor theirs = readable(expected);
  Difference result = measure_elements(ours, theirs, tolerances, forgives_masks);
  if (!tolerances.absolute && !tolerances.relative)
    result.beyond =
        is_float(ours.type()) || is_float(theirs.type()) ? 0 : count_unequal(ours, theirs);
  result.agrees = result.not_finite == 0 && result.beyond == 0 &&
                  (!tolerances.l2 || result.l2 <= *tolerances.l2) &&
                  (!tolerances.cosine || result.cosine >= *tolerances.cosine);
  return result;
}

double usual_error(const plan::Program& program, Precision precision) {
  constexpr double kSingle = 1e-4, kHalf = 1e-2, kBrain = 5e-2, kQuantized = 1e-1;
  const std::map<Precision, double> by_precision{
      {Precision::fp32, kSingle}, {Precision::tf32, kHalf},      {Precision::fp16, kHalf},
      {Precision::bf16, kBrain},  {Precision::int8, kQuantized}, {Precision::fp8, kQuantized}};
  double error = by_precision.at(precision);
  for (const plan::Buffer& buffer : program.buffers) {
    const DataType type = buffer.type.element;
    if (is_half(type)) error = std::max(error, type == DataType::float16 ? kHalf : kBrain);
    if (buffer.role != plan::Buffer::Role::input && (is_quantized(type) || is_narrow(type)))
      error = kQuantized;
  }
  return error;
}

void check(const Tolerances& tolerances) {
  for (const auto& [flag, value] :
       {std::pair("atol", tolerances.absolute), std::pair("rtol", tolerances.relative),
        std::pair("l2", tolerances.l2)}) {
    if (value && (std::isnan(*value) || *value < 0))
      fail(ErrorCode::invalid_argument, "--{} is {}, but must be 0 or more", flag, *value);
  }
  if (const auto cosine = tolerances.cosine;
      cosine && (std::isnan(*cosine) || std::abs(*cosine) > 1))
    fail(ErrorCode::invalid_argument, "--cosine is {}, but must be from -1 to 1", *cosine);
}

bool is_given(const Tolerances& tolerances) {
  return tolerances.absolute || tolerances.relative || tolerances.l2 || tolerances.cosine;
}

std::string to_string(const Tolerances& tolerances) {
  std::vector<std::string> rules;
  if (tolerances.absolute || tolerances.relative) {
    rules.push_back(format("each element's error <= {:g} or <= {:g} of its value",
                           tolerances.absolute.value_or(kOtherTolerance),
                           tolerances.relative.value_or(kOtherTolerance)));
  }
  if (tolerances.l2) rules.push_back(format("relative L2 <= {:g}", *tolerances.l2));
  if (tolerances.cosine) rules.push_back(format("cosine >= {}", *tolerances.cosine));
  return join(rules, ", and ");
}

}  // namespace taut::tools

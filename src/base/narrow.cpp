#include "base/narrow.h"

#include <cmath>
#include <limits>

namespace taut {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

float value_of(DataType type, int code) {
  const int sign = 1 << (element_bits(type) - 1);
  if (type == DataType::float8e8m0) return code == 0xff ? kNan : std::ldexp(1.0F, code - 127);
  const auto format = small_float(type);
  if (!format) {
    const bool is_signed = type == DataType::int4 || type == DataType::int2;
    return static_cast<float>(is_signed && code >= sign ? code - 2 * sign : code);
  }
  if (code == sign && !format->has_negative_zero) return kNan;
  const int magnitude = code % sign;
  const int one = 1 << format->mantissa_bits;
  const int exponent = std::max(magnitude / one, 1);
  float value = std::ldexp(static_cast<float>(magnitude - (exponent - 1) * one),
                           exponent - format->bias - format->mantissa_bits);
  if (magnitude > format->largest)
    value = magnitude == format->infinity && magnitude != format->nan
                ? std::numeric_limits<float>::infinity()
                : kNan;
  return code >= sign ? -value : value;
}

/// The nearest, or the even one of two.
std::uint8_t nearest_code(DataType type, std::span<const float> values, double value) {
  const auto format = small_float(type);
  if (std::isnan(value)) return format ? format->nan : (type == DataType::float8e8m0 ? 0xff : 0);
  constexpr double kLargest = std::numeric_limits<float>::max();
  value = std::clamp(value, format ? -1e6 : -kLargest, format ? 1e6 : kLargest);
  if (!format && type != DataType::float8e8m0) value = std::trunc(std::clamp(value, -16.0, 16.0));
  int best = 0;
  for (int code = 1; code < length(values); ++code) {
    const double gain = std::abs(values[best] - value) - std::abs(values[code] - value);
    if (gain > 0 || (gain == 0 && best % 2 == 1 && code % 2 == 0)) best = code;
  }
  return best;
}

}  // namespace

std::optional<SmallFloat> small_float(DataType type) {
  // clang-format off
  switch (type) {
    case DataType::float8e4m3fn: return {{3, 7, 0x7e, 0x7f, 0x7f, true}};
    case DataType::float8e4m3fnuz: return {{3, 8, 0x7f, 0x80, 0x80, false}};
    case DataType::float8e5m2: return {{2, 15, 0x7b, 0x7c, 0x7e, true}};
    case DataType::float8e5m2fnuz: return {{2, 16, 0x7f, 0x80, 0x80, false}};
    case DataType::float4e2m1: return {{1, 1, 0x7, 0x7, 0x8, true}};
    default: return std::nullopt;
  }
  // clang-format on
}

Tensor code_values(DataType type) {
  const auto values = transformed(axis_range(0, 1 << element_bits(type)),
                                  [&](int code) { return value_of(type, code); });
  return {{length(values)}, values};
}

Tensor unpack_codes(const Tensor& tensor) {
  const int bits = element_bits(tensor.type());
  const auto* bytes = static_cast<const std::uint8_t*>(tensor.data());
  Tensor codes = uninitialized_tensor(DataType::uint8, tensor.shape());
  for (int64_t bit = 0; std::uint8_t & code : codes.values<std::uint8_t>()) {
    code = bytes[bit / 8] >> (bit % 8) & ((1 << bits) - 1);
    bit += bits;
  }
  return codes;
}

Tensor pack_codes(const Tensor& codes, DataType type) {
  Tensor tensor(type, codes.shape());
  const int bits = element_bits(type);
  auto* bytes = static_cast<std::uint8_t*>(tensor.data());
  for (int64_t bit = 0; const std::uint8_t code : codes.values<std::uint8_t>()) {
    bytes[bit / 8] |= code << (bit % 8);
    bit += bits;
  }
  return tensor;
}

Tensor cast_narrow(const Tensor& tensor, DataType type) {
  const Tensor table = code_values(is_only_stored(tensor.type()) ? tensor.type() : type);
  const std::span<const float> values = table.values<float>();
  if (is_only_stored(tensor.type())) {
    const Tensor codes = unpack_codes(tensor);
    const auto decoded =
        transformed(codes.values<std::uint8_t>(), [&](std::uint8_t code) { return values[code]; });
    return Tensor(tensor.shape(), decoded).cast(type);
  }
  const auto codes = transformed(to_reals(tensor),
                                 [&](double value) { return nearest_code(type, values, value); });
  return pack_codes({tensor.shape(), codes}, type);
}

}  // namespace taut

// Element types on the host: their properties, the 16-bit floats, and conversions.
#pragma once

#include <taut/tensor.h>

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

namespace taut {

constexpr bool is_half(DataType type) {
  return type == DataType::float16 || type == DataType::bfloat16;
}
constexpr bool is_float(DataType type) {
  return is_half(type) || type == DataType::float32 || type == DataType::float64;
}
/// The types of base/narrow.h, which nothing computes in.
constexpr bool is_narrow(DataType type) { return type > DataType::float64; }
constexpr bool is_integer(DataType type) {
  return !is_float(type) && !is_narrow(type) && type != DataType::boolean;
}

/// The type that arithmetic on `type` is done in: 16-bit floats are only stored.
constexpr DataType compute_type(DataType type) { return is_half(type) ? DataType::float32 : type; }

int element_bits(DataType type);
/// Rounded up.
int element_bytes(DataType type);
/// As the text form spells it: "f32", "i64", "bool".
std::string_view short_name(DataType type);
/// Takes either spelling.
std::optional<DataType> parse_data_type(std::string_view name);

// The conversions have no branches, so that loops over them are vectorised.

inline float half_to_float(std::uint16_t half) {
  const std::uint32_t shifted = (half & 0x7fffU) << 13;
  const std::uint32_t normal = shifted + (shifted >= 0x0f800000U ? 0x70000000U : 0x38000000U);
  const float subnormal = std::bit_cast<float>(shifted + 0x38800000U) - 0x1p-14F;
  const std::uint32_t small = shifted < 0x00800000U ? ~0U : 0U;
  const std::uint32_t bits = (std::bit_cast<std::uint32_t>(subnormal) & small) | (normal & ~small);
  return std::bit_cast<float>(bits | (half & 0x8000U) << 16);
}

inline std::uint16_t float_to_half(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const auto magnitude = static_cast<std::int32_t>(bits & 0x7fffffffU);
  // Adding one half leaves a subnormal's mantissa, rounded by the hardware, in the low bits.
  const auto subnormal = std::bit_cast<std::int32_t>(std::bit_cast<float>(magnitude) + 0.5F);
  const std::int32_t normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const std::int32_t small = magnitude < 0x38800000 ? -1 : 0;
  const std::int32_t finite = ((subnormal - 0x3f000000) & small) | (normal & ~small);
  const std::int32_t special = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
  const std::int32_t large = magnitude >= 0x47800000 ? -1 : 0;
  return static_cast<std::uint16_t>((special & large) | (finite & ~large) | (bits >> 16 & 0x8000));
}

inline float bfloat_to_float(std::uint16_t bits) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16);
}

inline std::uint16_t float_to_bfloat(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
  return (is_nan ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16 & 1U)) >> 16;
}

/// Converts `count` elements, which need not be aligned. Floats are truncated to integers through
/// a saturating 64-bit value, with NaN as 0; integers wrap.
void convert(const void* from, DataType from_type, void* to, DataType to_type, std::int64_t count);

}  // namespace taut

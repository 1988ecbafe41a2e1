#include "base/element.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"

namespace taut {
namespace {

struct TypeRow {
  std::string_view name, short_name;
  int bits;
};

constexpr std::array<TypeRow, 23> kTypes{{
    {"bool", "bool", 8},
    {"int8", "i8", 8},
    {"uint8", "u8", 8},
    {"int16", "i16", 16},
    {"uint16", "u16", 16},
    {"int32", "i32", 32},
    {"uint32", "u32", 32},
    {"int64", "i64", 64},
    {"uint64", "u64", 64},
    {"float16", "f16", 16},
    {"bfloat16", "bf16", 16},
    {"float32", "f32", 32},
    {"float64", "f64", 64},
    {"float8e4m3fn", "e4m3fn", 8},
    {"float8e4m3fnuz", "e4m3fnuz", 8},
    {"float8e5m2", "e5m2", 8},
    {"float8e5m2fnuz", "e5m2fnuz", 8},
    {"float8e8m0", "e8m0", 8},
    {"float4e2m1", "e2m1", 4},
    {"int4", "i4", 4},
    {"uint4", "u4", 4},
    {"int2", "i2", 2},
    {"uint2", "u2", 2},
}};

const TypeRow& row(DataType type) {
  const auto index = static_cast<std::size_t>(type);
  if (index >= kTypes.size()) fail(ErrorCode::invalid_argument, "{} is not an element type", index);
  return kTypes[index];
}

enum class Boolean : std::uint8_t {};
enum class Half : std::uint16_t {};
enum class Bfloat : std::uint16_t {};
enum class Float8 : std::uint8_t {};

template <class Visitor>
void visit_type(DataType type, const Visitor& visit) {
  // clang-format off
  switch (type) {
    case DataType::boolean: return visit(Boolean{});
    case DataType::int8: return visit(std::int8_t{});
    case DataType::uint8: return visit(std::uint8_t{});
    case DataType::int16: return visit(std::int16_t{});
    case DataType::uint16: return visit(std::uint16_t{});
    case DataType::int32: return visit(std::int32_t{});
    case DataType::uint32: return visit(std::uint32_t{});
    case DataType::int64: return visit(std::int64_t{});
    case DataType::uint64: return visit(std::uint64_t{});
    case DataType::float16: return visit(Half{});
    case DataType::bfloat16: return visit(Bfloat{});
    case DataType::float32: return visit(float{});
    case DataType::float64: return visit(double{});
    case kFloat8: return visit(Float8{});
    default: fail(ErrorCode::unsupported, "{} must be cast to a wider type first", type);
  }
  // clang-format on
}

template <class T>
T number(T value) {
  return value;
}
int number(Boolean value) { return static_cast<int>(value != Boolean{}); }
float number(Half value) { return half_to_float(static_cast<std::uint16_t>(value)); }
float number(Bfloat value) { return bfloat_to_float(static_cast<std::uint16_t>(value)); }
float number(Float8 value) { return float8_to_float(static_cast<std::uint8_t>(value)); }

template <class Wide>
Wide truncate(double value) {
  using Limits = std::numeric_limits<Wide>;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return value <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<Wide>(value);
}

template <class To, class From>
To element(From value) {
  if constexpr (std::is_same_v<To, Boolean>) {
    return static_cast<Boolean>(value != 0);
  } else if constexpr (std::is_same_v<To, Half>) {
    return static_cast<Half>(float_to_half(static_cast<float>(value)));
  } else if constexpr (std::is_same_v<To, Bfloat>) {
    return static_cast<Bfloat>(float_to_bfloat(static_cast<float>(value)));
  } else if constexpr (std::is_same_v<To, Float8>) {
    return static_cast<Float8>(float_to_float8(static_cast<float>(value)));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Wide = std::conditional_t<std::is_same_v<To, std::uint64_t>, To, std::int64_t>;
    return static_cast<To>(truncate<Wide>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class From, class To>
void convert_elements(const char* from, char* to, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    From source;
    std::memcpy(&source, from + i * sizeof(From), sizeof(From));
    const To target = element<To>(number(source));
    std::memcpy(to + i * sizeof(To), &target, sizeof(To));
  }
}

}  // namespace

std::string to_string(DataType type) { return std::string(row(type).name); }
std::string_view short_name(DataType type) { return row(type).short_name; }
int element_bits(DataType type) { return row(type).bits; }
int element_bytes(DataType type) { return (row(type).bits + 7) / 8; }

std::int64_t storage_bytes(DataType type, std::int64_t count) {
  if (const int each = 8 / element_bits(type); each > 1)
    return count / each + (count % each != 0 ? 1 : 0);
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(count, element_bytes(type), &bytes)) {
    fail(ErrorCode::invalid_argument, "{} elements of {} are too many to address", count, type);
  }
  return bytes;
}

std::optional<DataType> parse_data_type(std::string_view name) {
  for (std::size_t i = 0; i < kTypes.size(); ++i) {
    if (name == kTypes[i].name || name == kTypes[i].short_name) return static_cast<DataType>(i);
  }
  return std::nullopt;
}

void saturate(const float* from, void* to, DataType type, std::int64_t count) {
  if (type == kFloat8) return convert(from, DataType::float32, to, type, count);
  // Adding it leaves the rounded integer in the low bits. The floats near it order as their bits
  // do, and so the clamp needs no branch.
  constexpr float kMagic = 0x1.8p23F;
  constexpr auto kZero = std::bit_cast<std::int32_t>(kMagic);
  const std::int32_t lowest = kZero - (type == DataType::int8 ? 128 : 0);
  for (std::int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<std::int32_t>(from[i] + kMagic);
    const std::int32_t is_number = (bits & 0x7fffffff) > 0x7f800000 ? 0 : -1;
    static_cast<std::uint8_t*>(to)[i] = std::min(std::max(bits, lowest), lowest + 255) & is_number;
  }
}

void convert(const void* from, DataType from_type, void* to, DataType to_type, std::int64_t count) {
  visit_type(from_type, [&](auto source) {
    visit_type(to_type, [&](auto target) {
      convert_elements<decltype(source), decltype(target)>(static_cast<const char*>(from),
                                                           static_cast<char*>(to), count);
    });
  });
}

}  // namespace taut

#pragma once

#include "ir/composite.h"

namespace taut::ir::op {

/// Dequantizes weight-only quantized weights to [rows, length]: (value - zero point) * scale,
/// computed in float32. The first operand is [rows, bytes]: int8, uint8 or float8e4m3fn, or with 4
/// bits two values to a uint8, the first in its low half. Each `block` of a row has a scale and, if
/// there is a third operand, a zero point.
struct Unpack {
  static constexpr std::string_view kName = "unpack";
  DataType element = DataType::float32;
  int bits = 8;
  int64_t length = 0, block = 1;
  /// Whether the model allows what these weights multiply to be rounded to 16 bits.
  bool is_approximate = false;
  TAUT_FIELDS(element, bits, length, block)
  std::vector<Attribute> keywords() { return {{&is_approximate, "approximate"}}; }

  /// The zero point where there is no operand for it: the middle of the range.
  int default_zero_point(DataType packed) const {
    return packed == DataType::uint8 ? 1 << (bits - 1) : 0;
  }

  Types infer(const Types& operands) const;
  Values decompose(const Values& operands) const;
};

}  // namespace taut::ir::op

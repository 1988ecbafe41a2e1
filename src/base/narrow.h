// The types of 8 bits or fewer that only store values. An element's bits are its code.
#pragma once

#include "base/tensor.h"

namespace taut {

/// A float with a sign, an exponent and a mantissa.
struct SmallFloat {
  int mantissa_bits, bias;
  int largest;   ///< The code of the largest finite value.
  int infinity;  ///< The code that an overflow gives, before its sign is added.
  int nan;
  bool has_negative_zero;
};

/// Nothing for integers, and for float8e8m0, which is an exponent alone.
std::optional<SmallFloat> small_float(DataType type);

/// The float32 value of each code.
Tensor code_values(DataType type);

/// As uint8, in the same shape.
Tensor unpack_codes(const Tensor& tensor);
Tensor pack_codes(const Tensor& codes, DataType type);

/// `Tensor::cast`, where either type is only stored.
Tensor cast_narrow(const Tensor& tensor, DataType type);

}  // namespace taut

// What the operators of quantized models share. Scales and zero points are lined up already.
#pragma once

#include "onnx/import.h"

namespace taut::onnx {

/// Input `position` in float32, as a scalar if it has one element. 0 if it is left out.
Value read_parameter(Import& op, int position);

/// To and from any type of codes. The real side is float32.
Item quantize_item(Value x, DataType type, Value scale, Value zero, bool saturates = true);
Value dequantize_item(const Item& codes, Value scale, Value zero);

struct Quantized {
  Value codes, scale, zero;
};

/// To uint8, over the range that `x` has in each run.
Quantized quantize_dynamically(Value x);

}  // namespace taut::onnx

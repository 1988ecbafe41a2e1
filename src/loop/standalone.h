// The operations that have kernels of their own. Their buffers are dense matrices.
#pragma once

#include "ir/function.h"
#include "ir/type.h"

namespace taut::loop {

/// From buffer 0 to buffer 1.
struct Sort {
  DataType type = DataType::float32;
  Dim rows, length;
  bool descending = false;

  TAUT_FIELDS(type, rows, length, descending)
};

/// From buffer 0 to buffer 1.
struct Prefix {
  DataType type = DataType::float32;
  Dim rows, length;
  ir::Reduction reduction = ir::Reduction::sum;

  TAUT_FIELDS(type, rows, length, reduction)
};

struct Scatter {
  DataType type = DataType::float32;
  Dim rows, width, update_count;
  ir::Function combine = ir::Function::copy;
  int data = 0, targets = 0, updates = 0, result = 0;  ///< Buffers.

  TAUT_FIELDS(type, rows, width, update_count, combine, data, targets, updates, result)
};

}  // namespace taut::loop

#pragma once

#include "ir/collective.h"
#include "ir/type.h"

namespace taut::plan {

/// The payload of a collective's step, on any device. It reads buffer 0 and writes buffer 1.
struct CollectiveStep {
  static constexpr std::string_view kKind = "collective";
  ir::Exchange exchange;
  DataType type = DataType::float32;
  Dim row_length = 0;

  TAUT_FIELDS(exchange, type, row_length)
};

}  // namespace taut::plan

#pragma once

#include "backends/cuda/compile/request.h"

namespace taut::cuda {

/// An argsort of the rows of a dense matrix, from one of a variant's buffers to another.
struct SortOperands {
  DataType type = DataType::float32;
  Dim rows, length;
  bool descending = false;
  int keys = 0, result = 0;
  int spare = 0;  ///< The variant's next scratch buffer, which the steps alternate with `result`.
  /// If set, integer keys that are not from 0 to below it only have to stay out of the others' way.
  std::optional<Dim> key_end = {};
};

/// Adds the sort's steps and its scratch buffers.
void add_sort(const KernelRequest& request, const SortOperands& sort, plan::Variant& variant);

}  // namespace taut::cuda

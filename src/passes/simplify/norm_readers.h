// The pattern of a transformer's norm: matmuls read it, and perhaps a residual connection.
#pragma once

#include <unordered_set>

#include "ir/readers.h"
#include "passes/passes.h"

namespace taut::passes {

/// Whether it is a cast between floats, or a reshape that keeps the last axis.
bool keeps_rows(Value value);
/// Whether it is a constant that no refit changes, with one element or one for each column.
bool is_column_vector(Value value, Dim columns);

struct NormReaders {
  Value norm;
  Value scaled = {}, shifted = {};  ///< After a constant factor and a constant term, or null.
  /// Those with constant weights that read the norm itself, and those that read it after both.
  Values plain_matmuls = {}, affine_matmuls = {};
  Value residual_matmul = {};  ///< Null, or one whose result is added to the norm after both.
  Value residual_sum = {};
  Values affine_steps = {};  ///< All that lie between the norm and the readers after both.
};

/// For a norm over the last axis, if a matmul reads it and it has no other kinds of reader.
std::optional<NormReaders> find_norm_readers(Value norm, const ir::Readers& users);

}  // namespace taut::passes

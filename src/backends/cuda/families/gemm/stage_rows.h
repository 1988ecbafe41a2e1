// For the matmuls of a few rows, whose blocks compute the left operand for themselves.
#pragma once

#include "backends/cuda/families/gemm/operands.h"

namespace taut::cuda {

/// The part of the left operand that a block takes.
struct StagedRows {
  int threads;
  int rows = 1;
  int pitch = 0;              ///< In elements.
  int64_t span = kUnbounded;  ///< Along K. With a norm, a block must take whole rows.
};

/// Writes `stage_rows(own, first_row, first_k)`, in which a block waits for the previous kernel,
/// and then computes its part, with any prologue, into own[row * pitch + k].
void write_stage_rows(KernelSource& source, const GemmOperands& operands, const StagedRows& part);

}  // namespace taut::cuda

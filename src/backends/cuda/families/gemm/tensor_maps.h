// How TMA reads the operands of wgmma_gemm.cuh.
#pragma once

#include "backends/cuda/families/gemm/operands.h"

namespace taut::cuda {

/// The same product in the form that suits TMA best, if it is within TMA's limits.
OrDeclined<GemmOperands> for_tma(GemmOperands operands);

/// For `count` matrices, in boxes of `box_rows` rows.
TensorMapSpec matrices_map(const Matrices& matrices, DataType type, Dim count, Dim rows,
                           Dim columns, int box_rows, int box_bytes);
TensorMapSpec map_of_a(const GemmOperands& operands, int tile_rows);
TensorMapSpec map_of_w(const GemmOperands& operands, int tile_rows);
/// For one matrix whose N is a multiple of `run`, with five coordinates: K, three zeros, and the
/// run. Within a run, its rows are permuted so that each thread's accumulators are adjacent
/// columns.
TensorMapSpec map_of_permuted_w(const GemmOperands& operands, int tile_rows, int run);

}  // namespace taut::cuda

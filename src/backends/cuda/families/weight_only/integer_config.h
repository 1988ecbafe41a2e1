// The configuration of integer_gemv.cuh. The host compiler and NVRTC both read this file.
#pragma once

#include "backends/cuda/families/weight_only/streaming_config.h"

namespace taut::weight_only {

constexpr int kLineK = 2 * kLineBytes;  ///< Of 4-bit weights.

struct IntegerConfig {
  int split_k = 1;               ///< The blocks of a cluster.
  int lines = 1;                 ///< What a block takes of each column.
  int warps_k = 8, warps_n = 1;  ///< The warps that split the lines, and a step's tiles.
  int warp_tiles = 1;            ///< In a step.
  int steps = 1, stages = 1;
  int parameter_bytes = 0;  ///< The scales and zero points of one column.

  constexpr bool operator==(const IntegerConfig&) const = default;

  constexpr int warps() const { return warps_k * warps_n; }
  constexpr int threads() const { return 32 * warps(); }
  constexpr int span() const { return lines * kLineK; }
  constexpr int warp_lines() const { return (lines + warps_k - 1) / warps_k; }
  constexpr int step_columns() const { return warp_tiles * warps_n * kTileColumns; }
  constexpr int columns() const { return steps * step_columns(); }

  /// Of the columns in a stage, in bytes. Eight of them then cover all banks.
  constexpr int pitch() const { return lines * kLineBytes + 16; }
  constexpr int stage_bytes() const { return step_columns() * pitch(); }
  // Shared memory holds the stages, the scales and zero points, the row, the partial sums, and the
  // barriers.
  constexpr int table_offset() const { return stages * stage_bytes(); }
  constexpr int row_offset() const { return table_offset() + columns() * parameter_bytes; }
  constexpr int partials_offset() const { return row_offset() + 2 * span(); }
  constexpr int partials_bytes() const { return 4 * warps_k * columns(); }
  constexpr int barriers_offset() const { return partials_offset() + partials_bytes(); }
  constexpr int shared_bytes() const { return barriers_offset() + 8 * (stages + 1); }
};

}  // namespace taut::weight_only

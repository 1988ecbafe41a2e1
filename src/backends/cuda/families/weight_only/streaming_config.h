// The configuration of streaming.cuh. The host compiler and NVRTC both read this file, so it
// includes nothing.
#pragma once

namespace taut::weight_only {

/// In a step, a warp takes one line of weights from each column of a tile.
constexpr int kTileColumns = 16, kLineBytes = 128;
constexpr int kStageBytes = kTileColumns * kLineBytes;

struct StreamingConfig {
  int rows = 1;   ///< Of X, that a block takes: a power of two, up to 16.
  int pitch = 0;  ///< Of those in shared memory, in elements.
  int block_columns = kTileColumns;
  int warps_k = 8, warps_n = 1;  ///< The warps that split K, and the tiles.
  int stages = 2;
  int parameter_bytes = 0;  ///< The scales and zero points of one column.

  constexpr bool operator==(const StreamingConfig&) const = default;

  constexpr int warps() const { return warps_k * warps_n; }
  constexpr int threads() const { return 32 * warps(); }
  /// A warp multiplies so many tiles before the block adds up the partial sums.
  constexpr int pass_tiles() const { return rows < 8 ? 8 / rows : 1; }
  constexpr int pass_columns() const { return pass_tiles() * warps_n * kTileColumns; }

  // Shared memory holds each warp's ring of stages, the scales and zero points, the rows, and the
  // partial sums.
  constexpr int table_offset() const { return warps() * stages * kStageBytes; }
  constexpr int rows_offset() const { return table_offset() + block_columns * parameter_bytes; }
  constexpr int partials_offset() const { return rows_offset() + 2 * rows * pitch; }
  constexpr int shared_bytes() const {
    return partials_offset() + 4 * warps_k * pass_columns() * rows;
  }
};

}  // namespace taut::weight_only

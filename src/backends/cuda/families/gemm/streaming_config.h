// The configuration of streaming_gemm.cuh. The host compiler and NVRTC both read this file.
#pragma once

namespace taut::streaming {

constexpr int kWarps = 8, kThreads = 32 * kWarps;
constexpr int kTileColumns = 8;
constexpr int kLineLength = 64;  ///< The elements in 128 bytes.
constexpr int kMostRows = 16;

struct Config {
  int rows = 1;   ///< Of a block. A power of two.
  int pitch = 0;  ///< Of those rows in shared memory, in elements. 0 if they are in registers.
  int block_tiles = 1;
  int split_k = 1;  ///< The blocks of a cluster.
  int steps = 1;    ///< For each tile.
  int lines = 1;    ///< What a warp takes of each column in a step.
  int stages = 0;
  bool uses_tma = false;

  /// The tiles whose sums are finished together, at most one element to a thread.
  constexpr int pass_tiles() const {
    const int most = kThreads / kTileColumns / rows;
    return block_tiles < most ? block_tiles : most;
  }
  constexpr int pass_elements() const { return pass_tiles() * kTileColumns * rows; }
  constexpr int passes() const { return (block_tiles + pass_tiles() - 1) / pass_tiles(); }
  constexpr int step_length() const { return kWarps * lines * kLineLength; }
  /// The columns follow each other, with half a line between the first four and the rest.
  constexpr int stage_bytes() const { return 2 * kTileColumns * step_length() + kLineLength; }

  // Shared memory holds the stages, the rows, each warp's partial sums, those from the cluster's
  // other blocks, and the barriers.
  constexpr int rows_offset() const { return stages * stage_bytes(); }
  constexpr int partials_offset() const { return rows_offset() + 2 * rows * pitch; }
  constexpr int inbox_offset() const { return partials_offset() + 4 * kWarps * pass_elements(); }
  constexpr int barriers_offset() const {
    const int slots = split_k > 1 ? (passes() + split_k - 1) / split_k * split_k : 0;
    return inbox_offset() + 4 * slots * pass_elements();
  }
  constexpr int shared_bytes() const { return barriers_offset() + 8 * (1 + stages); }
};

}  // namespace taut::streaming

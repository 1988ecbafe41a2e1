// The configuration of streaming_gemm.cuh. The host compiler and NVRTC both read this file.
#pragma once

namespace taut::streaming {

constexpr int kWarps = 8, kThreads = 32 * kWarps;
constexpr int kTileColumns = 16, kStepLength = 64 * kWarps;
constexpr int kStageBytes = 2 * kTileColumns * kStepLength;
constexpr int kMostRows = 16;

struct Config {
  int rows = 1;   ///< Of a block. A power of two.
  int pitch = 0;  ///< Of those rows in shared memory, in elements.
  int block_columns = 0;
  int stages = 2;

  // Shared memory holds the stages, the rows, and each warp's partial sums.
  constexpr int rows_offset() const { return stages * kStageBytes; }
  constexpr int partials_offset() const { return rows_offset() + 2 * rows * pitch; }
  constexpr int shared_bytes() const { return partials_offset() + 4 * kWarps * kThreads; }
};

}  // namespace taut::streaming

// The configuration of multistage_gemm.cuh. The host compiler and NVRTC both read this file.
#pragma once

namespace taut::multistage {

/// A warp tile is made of units of this size.
constexpr int kUnitRows = 16, kUnitColumns = 32;
constexpr int kMergeWarps = 4;

struct Config {
  int tile_m = 0, tile_n = 0;
  int warps_m = 1, warps_n = 1;
  int slices = 1;       ///< The warps that share a warp tile, and divide each stage's K.
  int split_k = 1;      ///< The blocks that share a tile. A second kernel adds their sums.
  int row_bytes = 128;  ///< A stage's length along K.
  int stages = 2;

  constexpr int warp_m() const { return tile_m / warps_m; }
  constexpr int warp_n() const { return tile_n / warps_n; }
  constexpr int threads() const { return 32 * warps_m * warps_n * slices; }
  constexpr int accumulators() const { return warp_m() * warp_n() / 32; }
  constexpr int stage_bytes() const { return (tile_m + tile_n) * row_bytes; }
  /// After the main loop, the stages' memory holds the sums of every slice but the first.
  constexpr int shared_bytes() const {
    const int sums = (slices - 1) * tile_m * tile_n * 4;
    return sums > stages * stage_bytes() ? sums : stages * stage_bytes();
  }
};

}  // namespace taut::multistage

// The configuration of back_to_back.cuh. The host compiler and NVRTC both read this file.
#pragma once

#include "backends/cuda/families/gemm/wgmma_config.h"

namespace taut::back_to_back {

constexpr int kChunk = 64;  ///< The columns of the intermediate that are in registers at once.

struct Config {
  int k = 64, hidden = 256;
  int tile_n = 64;    ///< The second matmul's N, which wgmma must have, in a multiple of 32.
  int consumers = 2;  ///< Warpgroups, of 64 rows each.
  int stages = 2;     ///< Each has both matmuls' weights for one chunk.
  int slots = 0;      ///< As `gemm::Config` has them, if the intermediate is stored too.

  constexpr int k_blocks() const { return (k + 63) / 64; }
  constexpr int k_steps() const { return (k + 15) / 16; }
  constexpr int chunks() const { return hidden / kChunk; }
  constexpr bool keeps_weights() const { return stages == chunks(); }
  constexpr int tile_m() const { return 64 * consumers; }
  constexpr int warps() const { return 4 * consumers; }
  /// Those that hold operands and accumulators.
  constexpr int registers() const { return kChunk * 3 / 4 + tile_n / 2; }

  constexpr gemm::Config first() const {
    return {.tile_m = tile_m(),
            .tile_n = kChunk,
            .consumers = consumers,
            .persistent = true,
            .slots = slots};
  }
  constexpr gemm::Config second() const {
    return {.tile_m = tile_m(), .tile_n = tile_n, .consumers = consumers, .persistent = true};
  }

  // Shared memory holds the stages, each warpgroup's rows of A, the warps' slots, and the barriers.
  constexpr int first_weight_bytes() const { return k_blocks() * kChunk * 128; }
  constexpr int stage_bytes() const { return first_weight_bytes() + tile_n * 128; }
  constexpr int rows_bytes() const { return k_blocks() * 64 * 128; }
  constexpr int barrier_offset() const {
    return stages * stage_bytes() + consumers * rows_bytes() +
           warps() * slots * first().slot_bytes();
  }
  constexpr int barriers() const { return 2 * stages + 2 * consumers + warps() * slots; }
  constexpr int shared_bytes() const { return barrier_offset() + 8 * barriers(); }
};

}  // namespace taut::back_to_back

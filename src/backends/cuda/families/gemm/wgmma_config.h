// The configuration of wgmma_gemm.cuh. The host compiler and NVRTC both read this file, so it
// includes nothing.
#pragma once

namespace taut::gemm {

constexpr int kSlotRows = 16;
constexpr int kProducerRegisters = 40, kConsumerRegisters = 232;  // after setmaxnreg
constexpr int kEntryRegisters = (kProducerRegisters + 2 * kConsumerRegisters) / 3;

struct Config {
  int tile_m = 128, tile_n = 128;
  int consumers = 2;  ///< Warpgroups that run wgmma and the epilogue.
  /// Whether the consumers take whole tiles in turn, so that one's epilogue hides behind the
  /// other's main loop. Otherwise each takes some rows of every tile.
  bool ping_pong = false;
  bool persistent = false;  ///< Whether a block takes many tiles.
  int split_k = 1;          ///< Blocks of a cluster that share a tile's K. Not with slots.
  /// Blocks of a cluster that take tiles below each other and share W, and that take tiles side by
  /// side and share A. Not with split-K.
  int cluster_m = 1, cluster_n = 1;
  /// Staging buffers in shared memory for each consumer warp, from which TMA stores the result.
  /// With none, it is stored from registers, which is slower but takes any tile_n and any epilogue.
  int slots = 0;
  int stages = 2;         ///< Of the pipeline.
  int row_bytes = 128;    ///< A block of K is one row of a swizzle, of 128 or 64 bytes.
  int stored_bytes = 2;   ///< Of an element in a slot.
  bool is_gated = false;  ///< Whether the second half of a tile's columns gates the first.

  constexpr bool operator==(const Config&) const = default;

  constexpr int result_n() const { return is_gated ? tile_n / 2 : tile_n; }
  /// Of W, in one load. With a gate and multicast, each block loads one half.
  constexpr int w_box_rows() const { return tile_n / (is_gated ? 2 : cluster_m); }
  constexpr int multicast() const { return cluster_m * cluster_n; }
  constexpr int cluster() const { return split_k * multicast(); }
  /// Into how many parts the blocks divide a row of the result.
  constexpr int moment_parts(int n) const { return (n + tile_n - 1) / tile_n * split_k; }

  constexpr int consumer_warps() const { return 4 * consumers; }
  constexpr int warps_per_tile() const { return ping_pong ? 4 : consumer_warps(); }
  constexpr int row_blocks() const { return tile_m / (16 * warps_per_tile()); }  // of 64 rows
  constexpr int accumulators() const { return row_blocks() * tile_n / 2; }

  /// The result's width must be a multiple of 16, or for bytes of 64.
  constexpr int slot_columns() const {
    if (result_n() % 64 != 0)
      return result_n() / (result_n() < 128 ? 1 : (result_n() % 32 == 0 ? 2 : 3));
    return stored_bytes == 1 && result_n() % 128 == 0 ? 128 : 64;
  }
  constexpr int slot_row_bytes() const { return slot_columns() * stored_bytes; }
  constexpr int slot_bytes() const { return kSlotRows * slot_row_bytes(); }

  /// setmaxnreg acts on whole warpgroups, so using it turns the producer warp into one.
  constexpr bool reallocates_registers() const { return consumers == 2 && accumulators() > 64; }
  constexpr int threads() const { return 128 * consumers + (reallocates_registers() ? 128 : 32); }

  // Shared memory holds the stages (A, then W), the slots or the partial sums, and the barriers.
  constexpr int stage_bytes() const { return (tile_m + tile_n) * row_bytes; }
  constexpr int partial_bytes() const { return split_k > 1 ? tile_m * tile_n * 4 : 0; }
  constexpr int scratch_offset() const { return stages * stage_bytes(); }
  constexpr int barrier_offset() const {
    return scratch_offset() + consumer_warps() * slots * slot_bytes() + partial_bytes();
  }
  constexpr int barriers() const { return 2 * stages + 3 + consumer_warps() * slots; }
  constexpr int shared_bytes() const { return barrier_offset() + 8 * barriers(); }
};

}  // namespace taut::gemm

// The configuration of swapped_gemm.cuh. The host compiler and NVRTC both read this file, so it
// includes nothing.
#pragma once

namespace taut::gemm {

struct SwappedConfig {
  static constexpr int cluster_m = 1, cluster_n = 1;  ///< It has no multicast.

  int tile_m = 128;  ///< The rows of X, which are wgmma's N.
  int tile_n = 128;  ///< The columns, in blocks of 64, which are wgmma's M.
  int consumers = 2;
  bool ping_pong = false;  ///< If not, each consumer takes some columns of every tile.
  bool persistent = false;
  // These two divide a tile's K, and are not for persistent blocks.
  int split_k = 1;  ///< Blocks of a cluster.
  int slices = 1;   ///< Sets of consumers, which take the stages in turn (sliced-K).
  int blocks_per_sm = 1;
  int stages = 2;        ///< A multiple of the slices.
  int x_blocks = 1;      ///< Of 128 bytes of each row, in a stage.
  int column_bytes = 0;  ///< Of one column in a stage.
  /// Scales are loaded for a span of so many steps at once, and take so many bytes for a column. If
  /// a block is persistent, K has whole spans.
  int span_steps = 1, span_bytes = 0;
  /// Whether each consumer has a slot for 64 columns of a 16-bit result, from which TMA stores
  /// them.
  bool has_slots = false;

  constexpr int cluster() const { return split_k; }
  constexpr int result_n() const { return tile_n; }
  constexpr int consumer_warps() const { return 4 * consumers; }
  constexpr int warps_per_tile() const { return ping_pong ? 4 : consumer_warps() / slices; }
  constexpr int column_blocks() const { return tile_n / (16 * warps_per_tile()); }
  constexpr int accumulators() const { return column_blocks() * tile_m / 2; }

  constexpr bool reallocates_registers() const { return consumers == 2 && accumulators() > 64; }
  constexpr int threads() const { return 128 * consumers + (reallocates_registers() ? 128 : 32); }

  // Shared memory holds the stages (X, then W), the slots, the spans, the partial sums, and the
  // barriers.
  constexpr int x_bytes() const { return x_blocks * tile_m * 128; }
  constexpr int stage_bytes() const {
    return (x_bytes() + tile_n * column_bytes + 1023) / 1024 * 1024;
  }
  /// As many as the stages can belong to at once.
  constexpr int spans() const { return (stages + span_steps - 2) / span_steps + 1; }
  constexpr int slot_offset(int consumer) const {
    return stages * stage_bytes() + (has_slots ? consumer * tile_m * 128 : 0);
  }
  constexpr int span_offset(int span) const {
    return slot_offset(consumers) + span * tile_n * span_bytes;
  }
  constexpr int partials_offset() const { return span_offset(spans()); }
  /// What one warp gets from its peers.
  constexpr int warp_partial_bytes() const { return (split_k - 1) * 128 * accumulators(); }
  constexpr int barrier_offset() const {
    return partials_offset() + (warps_per_tile() + split_k - 1) / split_k * warp_partial_bytes();
  }
  constexpr int shared_bytes() const {
    return barrier_offset() + 8 * (2 * stages + warps_per_tile());
  }
};

}  // namespace taut::gemm

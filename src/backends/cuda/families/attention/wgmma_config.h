// The configuration of wgmma_attention.cuh. The host compiler and NVRTC both read this file.
#pragma once

namespace taut::attention {

struct Config {
  int consumers = 1;  ///< Up to 3 warpgroups, of 64 queries each, that share the keys and values.
  int block_keys = 128;
  int depth = 64;
  int value_depth = 64;  ///< Rounded up to a multiple of 32.
  int query_stages = 2, stages = 3;
  /// Whether the producer gives its registers to the consumers, by setmaxnreg.
  bool reallocates_registers = false;
  /// Whether the consumers share 64 queries instead, and take the stages in turn. `stages` is then
  /// a multiple of `consumers`.
  bool slices_keys = false;

  constexpr int slices() const { return slices_keys ? consumers : 1; }
  constexpr int rows() const { return 64 * consumers / slices(); }

  /// setmaxnreg acts on whole warpgroups, so using it turns the producer warp into one.
  constexpr int threads() const { return 128 * consumers + (reallocates_registers ? 128 : 32); }
  constexpr int producer_registers() const { return consumers > 2 ? 32 : 40; }
  constexpr int consumer_registers() const { return consumers > 2 ? 160 : 232; }

  // A tile is made of slabs of 64 columns, each in the 128-byte swizzle. Shared memory holds the
  // queries' tiles, the stages (keys, then values), the stages' biases and flags, the barriers,
  // the tiles' ranges of keys, and what the slices hand to the first.
  static constexpr int slabs(int width) { return (width + 63) / 64; }
  constexpr int query_bytes() const { return slabs(depth) * rows() * 128; }
  constexpr int key_bytes() const { return slabs(depth) * block_keys * 128; }
  constexpr int stage_bytes() const { return key_bytes() + slabs(value_depth) * block_keys * 128; }
  constexpr int stage_offset() const { return query_stages * query_bytes(); }
  constexpr int bias_offset() const { return stage_offset() + stages * stage_bytes(); }
  constexpr int bias_bytes() const { return 4 * block_keys + 16; }
  constexpr int barrier_offset() const { return bias_offset() + stages * bias_bytes(); }
  constexpr int range_offset() const { return barrier_offset() + 16 * (stages + query_stages); }
  constexpr int partials_offset() const { return range_offset() + 16 * query_stages; }
  constexpr int partial_bytes() const { return 128 * 4 * (value_depth / 2 + 4); }
  constexpr int shared_bytes() const {
    return partials_offset() + (slices() - 1) * partial_bytes();
  }
};

}  // namespace taut::attention

// The configuration of direct_conv.cuh. The host compiler and NVRTC both read this file, so it
// includes nothing.
#pragma once

namespace taut::direct_conv {

constexpr int kPatchPixels = 64;  // the rows of one wgmma
constexpr int kThreads = 384;     // two consumer warpgroups, and the producers'
constexpr int kProducerRegisters = 40, kConsumerRegisters = 232;  // after setmaxnreg

struct Config {
  int tile_n = 64;  ///< Filters.
  int patches = 2;  ///< That a consumer accumulates at once.
  /// Whether the consumers take whole tiles in turn, so that one's epilogue hides behind the
  /// other's main loop. Otherwise each takes half the patches of every tile.
  bool ping_pong = true;
  int patch_width = 8;                    ///< 8, or 64 for an image of one line.
  int halo_width = 10, halo_height = 10;  ///< Of the pixels that a patch reads.
  int row_bytes = 128;                    ///< Of a block of channels: a swizzle of 128 or 64.
  int stage_taps = 3;                     ///< Of a stage of weights.
  int image_stages = 2, weight_stages = 3;
  bool keeps_weights = false;  ///< Whether the stages hold all of them, so that they load once.

  constexpr int patch_height() const { return kPatchPixels / patch_width; }
  constexpr int tile_patches() const { return ping_pong ? patches : 2 * patches; }
  constexpr int halo_bytes() const { return halo_width * halo_height * row_bytes; }
  constexpr int halo_pitch() const {  // a swizzle repeats every eight rows
    return (halo_width * halo_height + 7) / 8 * 8 * row_bytes;
  }
  constexpr int tap_bytes() const { return tile_n * row_bytes; }

  // Shared memory holds the stages of weights, those of the image, and the barriers.
  constexpr int image_stage_bytes() const { return tile_patches() * halo_pitch(); }
  constexpr int weight_stage_bytes() const { return stage_taps * tap_bytes(); }
  constexpr int image_offset() const { return weight_stages * weight_stage_bytes(); }
  constexpr int barrier_offset() const {
    return image_offset() + image_stages * image_stage_bytes();
  }
  constexpr int shared_bytes() const {
    return barrier_offset() + 16 * (image_stages + weight_stages + 1);
  }
};

}  // namespace taut::direct_conv

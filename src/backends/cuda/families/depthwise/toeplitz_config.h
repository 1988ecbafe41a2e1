// The configuration of toeplitz.cuh. The host compiler and NVRTC both read this file, so it
// includes nothing.
#pragma once

namespace taut::toeplitz {

constexpr int kBlockChannels = 32, kTileHeight = 16;

struct Config {
  int filter_height = 7;
  int blocks = 2;  ///< Of 8 columns of the result, in a tile.
  int warps = 8;

  constexpr int tile_width() const { return 8 * blocks; }
  constexpr int warp_channels() const { return kBlockChannels / warps; }

  // Each channel of the patch is a plane in shared memory, with its even rows before its odd ones.
  // Odd numbers of 16 bytes avoid bank conflicts.
  constexpr int patch_height() const { return kTileHeight + filter_height - 1; }
  constexpr int row_bytes() const { return 16 * ((blocks + 1) | 1); }
  constexpr int row_offset(int row) const {
    return (row % 2 * ((patch_height() + 1) / 2) + row / 2) * row_bytes();
  }
  constexpr int plane_bytes() const { return 16 * (patch_height() * row_bytes() / 16 | 1); }
  constexpr int shared_bytes() const { return kBlockChannels * plane_bytes(); }
};

}  // namespace taut::toeplitz

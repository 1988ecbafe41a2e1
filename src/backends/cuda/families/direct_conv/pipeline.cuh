// The tiles and the main loop of direct_conv.cuh. One producer warp fills a ring of the image's
// stages by TMA, another fills a ring of the weights', and the consumers drain both with wgmma.
#pragma once

#include "backends/cuda/device/hopper.cuh"
#include "backends/cuda/device/wgmma.cuh"
#include "backends/cuda/families/direct_conv/direct_conv_config.h"

namespace taut::direct_conv {

struct TensorMaps {
  TensorMap image;    ///< Over the channel, x, y, z and the batch.
  TensorMap weights;  ///< Over K, and four axes of the filters. See kFilterGroup.
};

template <Config c>
struct SharedMemory {
  u32 base;

  TAUT_DEVICE u32 weights(int stage) const { return base + stage * c.weight_stage_bytes(); }
  TAUT_DEVICE u32 halo(int stage, int patch) const {
    return base + c.image_offset() + stage * c.image_stage_bytes() + patch * c.halo_pitch();
  }

  TAUT_DEVICE u32 turn(int consumer) const { return base + c.barrier_offset() + 8 * consumer; }
  TAUT_DEVICE u32 image_full(int stage) const { return turn(2) + 16 * stage; }
  TAUT_DEVICE u32 image_empty(int stage) const { return image_full(stage) + 8; }
  TAUT_DEVICE u32 weights_full(int stage) const { return image_full(c.image_stages + stage); }
  TAUT_DEVICE u32 weights_empty(int stage) const { return weights_full(stage) + 8; }

  /// One lane arrives for each consumer warp.
  TAUT_DEVICE void init_barriers() const {
    for (int i = 0; i < 2; ++i) barrier_init(turn(i), 4);
#pragma unroll
    for (int i = 0; i < c.image_stages + c.weight_stages; ++i) {
      barrier_init(image_full(i), 1);
      barrier_init(image_empty(i), c.ping_pong ? 4 : 8);
    }
    fence_barrier_init();
  }
};

/// The first result pixel of a patch. Past the last patch, `image` is past the batch.
struct Patch {
  int x, y, z, image;
};

/// A tile is some consecutive patches by tile_n filters. Its main loop has a step for each block of
/// channels in each plane of the filter.
template <class P>
struct Tiling {
  static constexpr Config c = P::kConfig;
  static constexpr int kColumns = (P::kN + c.tile_n - 1) / c.tile_n;
  static constexpr int kBlockChannels = c.row_bytes / sizeof(typename P::Element);
  static constexpr int kBlocks = (P::kChannels + kBlockChannels - 1) / kBlockChannels;
  static constexpr int kSteps = P::kFilterDepth * kBlocks;
  static constexpr int kPlaneTaps = P::kFilterHeight * P::kFilterWidth;
  static constexpr int kStagesEachStep = kPlaneTaps / c.stage_taps;  // of weights

  int across, down, deep, tiles;
  Direction direction;

  TAUT_DEVICE explicit Tiling(const P& p)
      : across((p.result_width() + c.patch_width - 1) / c.patch_width),
        down((p.result_height() + c.patch_height() - 1) / c.patch_height()),
        deep(p.result_depth()),
        tiles((p.batch() * deep * down * across + c.tile_patches() - 1) / c.tile_patches() *
              kColumns),
        direction(p.direction) {}

  TAUT_DEVICE static int first_filter(u32 tile) { return tile % kColumns * c.tile_n; }

  TAUT_DEVICE int patch_number(u32 tile, int i) const {
    return direction.piece(tile, tiles) / kColumns * c.tile_patches() + i;
  }

  TAUT_DEVICE Patch patch(u32 tile, int i) const {
    int rest = patch_number(tile, i);
    const int x = take_digit(rest, across) * c.patch_width;
    const int y = take_digit(rest, down) * c.patch_height();
    const int z = take_digit(rest, deep);
    return {x, y, z, rest};
  }
};

/// A whole warp runs it, with a lane for each patch. TMA gives zeros for the padding, and for the
/// channels past the last.
template <class P>
TAUT_DEVICE void load_halos(const P& p, const TensorMap& map, SharedMemory<P::kConfig> shared) {
  constexpr Config c = P::kConfig;
  using Tiles = Tiling<P>;
  const Tiles tiling(p);
  const int lane = threadIdx.x % 32;
  Ring<c.image_stages> ring;
  p.dependent_launch.wait();
  for (int tile = blockIdx.x; tile < tiling.tiles; tile += gridDim.x) {
    const Patch patch = tiling.patch(tile, lane);
#pragma unroll 1
    for (int step = 0; step < Tiles::kSteps; ++step, ring.advance()) {
      const u32 full = shared.image_full(ring.index);
      barrier_wait(shared.image_empty(ring.index), ring.parity ^ 1);
      if (lane == 0) barrier_expect(full, c.tile_patches() * c.halo_bytes());
      __syncwarp();
      if (lane < c.tile_patches()) {
        tma_load(shared.halo(ring.index, lane), full, map,
                 step % Tiles::kBlocks * Tiles::kBlockChannels, patch.x - p.pad_left(),
                 patch.y - p.pad_top(),
                 patch.z + step / Tiles::kBlocks * P::kDilationZ - p.pad_front(), patch.image);
      }
    }
  }
}

/// A tap's last block may run into the next tap, where the image's zeros cancel it.
template <class P>
TAUT_DEVICE void load_weights(const P& p, const TensorMap& map, SharedMemory<P::kConfig> shared) {
  constexpr Config c = P::kConfig;
  using Tiles = Tiling<P>;
  const int end = c.keeps_weights ? blockIdx.x + 1 : Tiles(p).tiles;
  Ring<c.weight_stages> ring;
  // Weights do not depend on the previous kernel, so the first load while it still runs.
  int early = P::kConstantW ? c.weight_stages : 0;
  for (int tile = blockIdx.x; tile < end; tile += gridDim.x) {
#pragma unroll 1
    for (u32 i = 0; i < Tiles::kSteps * Tiles::kStagesEachStep; ++i, ring.advance()) {
      if (early-- == 0) p.dependent_launch.wait();
      const u32 step = i / Tiles::kStagesEachStep;
      const int first_tap =
          step / Tiles::kBlocks * Tiles::kPlaneTaps + i % Tiles::kStagesEachStep * c.stage_taps;
      const u32 full = shared.weights_full(ring.index);
      barrier_wait(shared.weights_empty(ring.index), ring.parity ^ 1);
      barrier_expect(full, c.weight_stage_bytes());
#pragma unroll
      for (int tap = 0; tap < c.stage_taps; ++tap) {
        tma_load(shared.weights(ring.index) + tap * c.tap_bytes(), full, map,
                 (first_tap + tap) * P::kChannels + step % Tiles::kBlocks * Tiles::kBlockChannels,
                 0, 0, 0, Tiles::first_filter(tile) / P::kFilterGroup);
      }
    }
  }
}

template <class P>
struct MainLoop {
  static constexpr Config c = P::kConfig;
  using Tiles = Tiling<P>;
  using Accumulators = typename P::Accumulator[c.patches][c.tile_n / 2];

  SharedMemory<c> shared;
  int first_patch;  ///< Of this consumer, in a tile.
  Ring<c.image_stages> images = {};
  Ring<c.weight_stages> weights = {};

  /// Passes over the other consumer's tile.
  TAUT_DEVICE void skip_tile() {
    images.skip(Tiles::kSteps);
    weights.skip(Tiles::kSteps * Tiles::kStagesEachStep);
  }

  /// `on_issued` runs once the last wgmma is issued, before it has finished.
  template <class OnIssued>
  TAUT_DEVICE void multiply_tile(Accumulators& accumulators, OnIssued on_issued) {
#pragma unroll
    for (int i = 0; i < c.patches; ++i) define_accumulators(accumulators[i]);
    // One group of wgmmas stays in flight to keep the tensor cores fed, so stages are released one
    // group late.
    int last_image = -1;
    int last_weights = -1;
    const auto release = [&] {
      if (threadIdx.x % 32 != 0) return;
      if (last_image >= 0) barrier_arrive(shared.image_empty(last_image));
      if (!c.keeps_weights && last_weights >= 0) barrier_arrive(shared.weights_empty(last_weights));
    };
#pragma unroll 1
    for (int step = 0; step < Tiles::kSteps; ++step, images.advance()) {
      barrier_wait(shared.image_full(images.index), images.parity);
#pragma unroll 1
      for (int part = 0; part < Tiles::kStagesEachStep; ++part, weights.advance()) {
        barrier_wait(shared.weights_full(weights.index), c.keeps_weights ? 0 : weights.parity);
        multiply_stage(accumulators, part * c.stage_taps, step > 0 || part > 0);
        wgmma_wait<1>();
        release();
        last_weights = weights.index;
        last_image = part == Tiles::kStagesEachStep - 1 ? images.index : -1;
      }
    }
    on_issued();
    wgmma_wait<0>();
#pragma unroll
    for (int i = 0; i < c.patches; ++i) pin_registers(accumulators[i]);
    release();
  }

 private:
  /// A tap's operand is the halo itself, from a later pixel on. That works at any pixel, since the
  /// swizzle is a function of the address.
  TAUT_DEVICE void multiply_stage(Accumulators& accumulators, u32 first_tap, bool adds) const {
    using Element = typename P::Element;
    constexpr int kSlices =
        Tiles::kBlocks == 1 ? (P::kChannels * sizeof(Element) + 31) / 32 : c.row_bytes / 32;
    constexpr int kEightPixels = (c.patch_width == 8 ? c.halo_width : 8) * c.row_bytes;
    const u64 halo =
        matrix_descriptor<c.row_bytes, kEightPixels>(shared.halo(images.index, first_patch));
    const u64 taps = matrix_descriptor<c.row_bytes>(shared.weights(weights.index));
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < c.stage_taps; ++i) {
      constexpr bool kHasWholeRows = c.stage_taps % P::kFilterWidth == 0;
      const u32 row = kHasWholeRows ? first_tap / P::kFilterWidth + i / P::kFilterWidth
                                    : (first_tap + i) / P::kFilterWidth;
      const u32 column = ((kHasWholeRows ? 0 : first_tap) + i) % P::kFilterWidth;
      const u64 shifted = advance_descriptor(
          halo, (row * P::kDilationY * c.halo_width + column * P::kDilationX) * c.row_bytes);
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
#pragma unroll
        for (int patch = 0; patch < c.patches; ++patch) {
          wgmma<Element>(
              accumulators[patch], advance_descriptor(shifted, patch * c.halo_pitch() + 32 * slice),
              advance_descriptor(taps, i * c.tap_bytes() + 32 * slice), adds || i > 0 || slice > 0);
        }
      }
    }
    wgmma_commit();
  }
};

}  // namespace taut::direct_conv

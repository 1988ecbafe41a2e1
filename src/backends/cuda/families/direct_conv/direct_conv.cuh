// Direct convolution for Hopper, with stride 1 over one to three axes, on tf32, 16-bit or 8-bit
// operands. An implicit GEMM loads each pixel again for every tap, so with few filters the L2 cache
// sets its speed. Here a patch of 8 x 8 result pixels is loaded once with its halo, and each tap's
// wgmma reads a shifted window of that.
//
// Blocks are persistent and warp-specialized, with two consumer warpgroups. A tile is 1 to 8
// patches by 16 to 128 filters. Weights that fit in shared memory stay there.
#pragma once

#include "backends/cuda/device/channel_moments.cuh"
#include "backends/cuda/device/problem.cuh"
#include "backends/cuda/families/direct_conv/pipeline.cuh"

namespace taut::direct_conv {

/// direct_conv.cpp writes these members.
template <class P>
concept DirectConvProblem = KernelProblem<P> && HasWindow<P> &&
    requires(const P p, int i, OverflowCheck overflow, void (*between)()) {
  typename P::Element;
  typename P::Accumulator;
  P::kConfig, P::kN, P::kChannels, p.batch();
  P::kConstantW;  // whether the weights may be read before the previous kernel has ended
  // TMA permutes each group of so many filters, so that a thread's accumulators are kLanes adjacent
  // ones. It is 1 where kLanes is at most 2, as they are anyway.
  P::kFilterGroup;
  // The epilogue: (0, pixel, filter / kLanes, whether to store, ...). It calls `between` after its
  // loads and before its stores. For channel moments, it returns the result, of the type Stored.
  p.finish(i, i, i, true, Lanes<typename P::Accumulator, P::kLanes>{}, overflow, between);
};

/// Stores a consumer's patches from registers.
template <class P>
struct Epilogue {
  static constexpr Config c = P::kConfig;
  using Index = typename P::Index;
  static constexpr int kAdjacent = P::kLanes < 2 ? 2 : P::kLanes;
  static constexpr int kVectorsEachRow = c.tile_n / 4 / P::kLanes;
  static constexpr int kVectors = 2 * c.patches * kVectorsEachRow;
  /// No load can be moved above a store, so the loads of several vectors come before their stores.
  static constexpr int kBatch = 4;

  struct Pixel {
    Index number;  ///< Past an edge it is 0, so that the epilogue's loads are safe.
    bool is_inside;
  };

  const P& p;
  const typename MainLoop<P>::Accumulators& accumulators;
  int first_filter;
  Lanes<Pixel, 2 * c.patches> pixels;
  OverflowCheck& overflow;
  Lanes<Lanes<u32, c.tile_n / 8>, 2 * c.patches> results = {};  ///< Only for their moments.

  /// Of the thread's filter number `own`, from its first.
  TAUT_DEVICE static constexpr int offset_of(int own) {
    return own / kAdjacent * 4 * kAdjacent + own % kAdjacent;
  }
  TAUT_DEVICE int filter_of(int own) const {
    return first_filter + threadIdx.x % 4 * kAdjacent + offset_of(own);
  }

  /// This thread has rows lane / 4 and lane / 4 + 8 of its warp's 16.
  TAUT_DEVICE static Pixel own_pixel(const P& p, Patch patch, int half) {
    const int row = threadIdx.x / 32 % 4 * 16 + 8 * half + threadIdx.x % 32 / 4;
    const int x = patch.x + row % c.patch_width;
    const int y = patch.y + row / c.patch_width;
    const bool is_inside = x < p.result_width() && y < p.result_height() && patch.image < p.batch();
    const Index plane = patch.image * p.result_depth() + patch.z;
    return {is_inside ? (plane * p.result_height() + y) * p.result_width() + x : 0, is_inside};
  }

  template <int kFirst = 0>
  TAUT_DEVICE void store_all() {
    if constexpr (kFirst < kVectors) {
      finish<kFirst, (kFirst + kBatch < kVectors ? kFirst + kBatch : kVectors)>();
      store_all<kFirst + kBatch>();
    }
  }

  /// Their tile is the patches of one consumer.
  TAUT_DEVICE void store_moments(int first_patch) const {
    const auto patches =
        each<2 * c.patches>([&](int i) { return pixels[i].is_inside ? first_patch + i / 2 : -1; });
    store_channel_moments<typename P::Stored>(p, results, patches, first_patch / c.patches,
                                              threadIdx.x / 32 % 4,
                                              [&](int own) { return filter_of(own); });
  }

  template <int kVector, int kEnd>
  TAUT_DEVICE void finish() {
    if constexpr (kVector < kEnd) {
      constexpr int kRow = kVector / kVectorsEachRow;
      constexpr int kOwn = kVector % kVectorsEachRow * P::kLanes;  // among this thread's filters
      constexpr bool kIsNeeded = Tiling<P>::kColumns > 1 || offset_of(kOwn) < P::kN;
      const auto next = [&] { finish<kVector + 1, kEnd>(); };
      if constexpr (!kIsNeeded) return next();
      const u32 filter = filter_of(kOwn);
      const bool has_filter = P::kN % c.tile_n == 0 || filter < P::kN;
      const auto result = p.finish(
          0, pixels[kRow].number, has_filter ? filter / P::kLanes : 0,
          has_filter && pixels[kRow].is_inside, each<P::kLanes>([&](int lane) {
            return accumulators[kRow / 2][(kOwn + lane) / 2 * 4 + kRow % 2 * 2 + (kOwn + lane) % 2];
          }),
          overflow, next);
      if constexpr (StoresChannelMoments<P>) {
#pragma unroll
        for (int i = 0; i < P::kLanes; i += 2)
          results[kRow][(kOwn + i) / 2] = pack<typename P::Stored>(result[i], result[i + 1]);
      }
    }
  }
};

template <class P>
TAUT_DEVICE void consume(const P& p, SharedMemory<P::kConfig> shared, int consumer) {
  constexpr Config c = P::kConfig;
  const Tiling<P> tiling(p);
  MainLoop<P> loop{shared, c.ping_pong ? 0 : consumer * c.patches};
  u32 turn_parity = consumer ^ 1;  // consumer 0 goes first
  if (c.ping_pong && consumer == 1) loop.skip_tile();
  p.dependent_launch.wait();
  for (int tile = blockIdx.x + (c.ping_pong ? consumer * gridDim.x : 0); tile < tiling.tiles;
       tile += gridDim.x * (c.ping_pong ? 2 : 1)) {
    // Taking turns is needed for correctness too: a parity tells only two phases apart, so a
    // consumer that ran ahead would take the other's stages for its own.
    if constexpr (c.ping_pong) barrier_wait(shared.turn(consumer), turn_parity);
    typename MainLoop<P>::Accumulators accumulators;
    loop.multiply_tile(accumulators, [&] {
      if (c.ping_pong && threadIdx.x % 32 == 0) barrier_arrive(shared.turn(consumer ^ 1));
    });
    if constexpr (c.ping_pong) loop.skip_tile(), turn_parity ^= 1;

    const auto pixels = each<2 * c.patches>([&](int i) {
      return Epilogue<P>::own_pixel(p, tiling.patch(tile, loop.first_patch + i / 2), i % 2);
    });
    OverflowCheck overflow{p.fault};
    Epilogue<P> epilogue{p, accumulators, tiling.first_filter(tile), pixels, overflow};
    epilogue.store_all();
    if constexpr (StoresChannelMoments<P>)
      epilogue.store_moments(tiling.patch_number(tile, loop.first_patch));
  }
}

/// The grid has at most one block for each tile.
template <DirectConvProblem P>
TAUT_DEVICE void run(const P& p, const TensorMaps& maps) {
  constexpr int kImageWarp = 8, kWeightWarp = 9;
  extern __shared__ __align__(1024) u8 memory[];
  const SharedMemory<P::kConfig> shared{shared_address(memory)};
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);  // tells the compiler that it is uniform
  if (warp == kImageWarp && elect_one()) prefetch_tensor_map(maps.image);
  if (warp == kWeightWarp && elect_one()) prefetch_tensor_map(maps.weights);
  if (warp == 0 && elect_one()) shared.init_barriers();
  __syncthreads();

  if (warp >= kImageWarp) {
    shrink_registers<kProducerRegisters>();
    if (warp == kImageWarp) load_halos(p, maps.image, shared);
    if (warp == kWeightWarp && elect_one()) load_weights(p, maps.weights, shared);
  } else {
    grow_registers<kConsumerRegisters>();
    consume(p, shared, warp / 4);
  }
}

}  // namespace taut::direct_conv

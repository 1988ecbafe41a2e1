// A convolution over very few channels and the max pool after it, with wgmma on 16-bit operands,
// for Hopper. The filters are the left operand.
//
// A block is one warpgroup, which takes 64 filters and moves down a strip up to 128 pixels wide. It
// stages each row of the image once, in units of one stride, in a ring in shared memory. Moving one
// unit along K and one pixel along the result are then the same step, so wgmma's descriptors do the
// im2col. The next rows are stored, and those after them loaded, while the tensor cores work.
#pragma once

#include "backends/cuda/device/hopper.cuh"
#include "backends/cuda/device/wgmma.cuh"
#include "backends/cuda/families/stem/max_pool.cuh"
#include "backends/cuda/families/stem/wgmma_stem_config.h"

namespace taut::stem {

template <class P>
constexpr UnitLayout kUnits{P::kConfig, P::kPool.own_columns / 2};

/// The first `count` of 8 elements, which each have a register, and zeros.
template <class ElementOf>
TAUT_DEVICE uint4 make_unit(int count, ElementOf element_of) {
  const auto own = [&](int i) -> u32 { return i < count ? element_of(i) : 0; };
  return bit_cast<uint4>(
      each<4>([&](int i) { return __byte_perm(own(2 * i), own(2 * i + 1), 0x5410); }));
}

/// wgmma gives a thread the rows r and r + 8 of its warp's 16, which get adjacent filters.
template <class P>
TAUT_DEVICE void stage_filter_units(const P& p, int first, u32 to) {
  constexpr Config c = P::kConfig;
  constexpr UnitLayout u = kUnits<P>;
  constexpr int kElements = c.stride_x * c.channels, kRow = c.filter_width * c.channels;
  const int row = threadIdx.x % u.kFilters,
            filter = first + row / 16 * 16 + row % 8 * 2 + row / 8 % 2;
#pragma unroll
  for (int step = 0; step < u.steps(); ++step) {
    const int half = threadIdx.x / u.kFilters,
              start = (step % u.row_steps() * 2 + half) * kElements;
    const auto* weights = p.weights() + (filter * c.filter_height + step / u.row_steps()) * kRow;
    store_shared(to + (2 * step * u.kFilters + threadIdx.x) * 16, make_unit(kElements, [&](int i) {
                   return load_piece<u16, P::kConstantW>(weights + start + i,
                                                         filter < P::kN && start + i < kRow);
                 }));
  }
}

/// Brings the image's bands through registers into the ring. Row n of core matrix i in a staged row
/// is the unit at which the window of the result's column n * run + i begins.
template <class P>
class BandLoader {
  static constexpr Config c = P::kConfig;
  static constexpr UnitLayout u = kUnits<P>;
  static constexpr int kElements = c.stride_x * c.channels;
  static constexpr int kRowUnits = 8 * (u.run + u.row_units() - 1),
                       kUnitsInBand = c.stride_y * kRowUnits;
  static constexpr int kPasses = (kUnitsInBand + P::kThreads - 1) / P::kThreads;
  using Index = typename P::Index;

 public:
  /// Band 0 is the first under that pixel of the result.
  TAUT_DEVICE BandLoader(const P& p, const StripPlace<Index>& corner, u32 ring)
      : p_(p), top_(corner.y * c.stride_y - p.pad_top()), ring_(ring) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const Place at(pass);
      const Index left =
          (corner.x + static_cast<int>(at.unit % 8 * u.run + at.unit / 8)) * c.stride_x -
          p.pad_left();
      firsts_[pass] = computed_once<Index>(
          p.input(corner.image, 0, 0, top_ + static_cast<int>(at.row), left) - origin());
      heights_[pass] = each<c.stride_x>([&](int x) {
        return computed_once<int>(at.exists && is_below(left + x, p.width()) ? p.height() : 0);
      });
    }
    load();
  }

  TAUT_DEVICE int stored() const { return stored_; }
  TAUT_DEVICE u32 address_of(u32 band) const {
    return ring_ + band % (u.bands() + 1) * u.band_bytes();
  }

  TAUT_DEVICE void advance() {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const Place at(pass);
      if (!at.exists) break;
      const u32 to = address_of(stored_) + at.row * u.row_bytes() + at.unit * 16;
      const auto element = [&](int i) { return values_[pass][i]; };
      if (at.unit < 8 * u.whole_cores()) store_shared(to, make_unit(kElements, element));
      // A weight of zero would not hide the rest of the unit, which might be NaN.
      if (u.partial_pixels() > 0 && at.unit >= 8 * u.whole_units())
        store_shared(to + (u.run - 1) * u.kCoreBytes,
                     make_unit(u.partial_pixels() * c.channels, element));
    }
    ++stored_;
    load();
  }

 private:
  struct Place {
    u32 row, unit;
    bool exists;

    TAUT_DEVICE explicit Place(int pass) {
      const u32 number = pass * P::kThreads + threadIdx.x;
      row = number / kRowUnits, unit = number % kRowUnits, exists = number < kUnitsInBand;
    }
  };

  TAUT_DEVICE auto origin() const { return p_.input(0, 0, 0, 0, 0); }

  TAUT_DEVICE void load() {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const Place at(pass);
      if (!at.exists) break;
      const auto* const first = p_.input(0, 0, 0, stored_ * c.stride_y, 0) + firsts_[pass];
      const int y = top_ + stored_ * c.stride_y + at.row;
      values_[pass] = each<kElements>([&](int i) {
        const int x = i / c.channels;
        return load_half(first + (p_.input(0, i % c.channels, 0, 0, x) - origin()),
                         is_below(y, heights_[pass][x]));
      });
    }
  }

  const P& p_;
  int top_, stored_ = 0;
  u32 ring_;
  Lanes<Index, kPasses> firsts_;  ///< The offsets of the thread's units in band 0.
  Lanes<Lanes<int, c.stride_x>, kPasses> heights_;  ///< 0 for a column outside the image.
  Lanes<Lanes<u32, kElements>, kPasses> values_ = {};
};

/// The row of the result whose first band is `first`. It stores the band after its last, over the
/// one before its first, which every warp has finished with by the barrier.
template <class P>
TAUT_DEVICE auto multiply_bands(BandLoader<P>& loader, int first, u32 memory) {
  constexpr Config c = P::kConfig;
  constexpr UnitLayout u = kUnits<P>;
  fence_async_proxy();
  __syncthreads();
  float sums[4 * u.run];
  wgmma_fence();
#pragma unroll
  for (int step = 0; step < u.steps(); ++step) {
    const int y = step / u.row_steps(), unit = step % u.row_steps() * 2;
    const u32 band = loader.address_of(first + y / c.stride_y);
    const auto offset_of = [&](int i) {
      return y % c.stride_y * u.row_bytes() +
             (i < u.whole_units() ? i : u.whole_cores()) * u.kCoreBytes;
    };
    const u32 second =
        unit + 1 < u.row_units() ? offset_of(unit + 1) : memory + u.zeros_offset() - band;
    wgmma<typename P::Element>(
        sums,
        advance_descriptor(unswizzled_descriptor(memory, u.kFilters * 16),
                           step * 2 * u.kFilters * 16),
        advance_descriptor(unswizzled_descriptor(band, second - offset_of(unit)), offset_of(unit)),
        step > 0);
  }
  wgmma_commit();
  if (loader.stored() == first + u.bands()) loader.advance();
  wgmma_wait<0>();
  pin_registers(sums);
  return each<2 * u.run>([&](int x) {
    return each<2>([&](int lane) { return sums[x % u.run * 4 + 2 * lane + x / u.run]; });
  });
}

template <PooledStemProblem P>
TAUT_DEVICE void run_wgmma(const P& p) {
  using Index = typename P::Index;
  constexpr UnitLayout u = kUnits<P>;
  extern __shared__ __align__(128) u8 shared[];
  const u32 memory = shared_address(shared);
  Index number = blockIdx.x;
  const int first_filter =
      take_digit<Index>(number, (P::kN + u.kFilters - 1) / u.kFilters) * u.kFilters;
  if (!P::kConstantW) p.dependent_launch.wait();
  stage_filter_units(p, first_filter, memory);
  for (int i = u.zeros_offset() + 16 * threadIdx.x; i < u.shared_bytes(); i += 16 * P::kThreads)
    store_shared(memory + i, uint4{});
  if (P::kConstantW) p.dependent_launch.wait();

  const Tile<Index> tile = tile_at(p, number, P::kPool.strip_height, P::kPool.results());
  const StripPlace<Index> strip{tile.image, static_cast<int>(tile.y), static_cast<int>(tile.x)};
  StripPlace<Index> corner = MaxPoolStrip<P>::corner(p, strip);
  corner.y = ::max(corner.y, 0);
  BandLoader<P> loader(p, corner, memory + u.ring_offset());
#pragma unroll 1
  while (loader.stored() < u.bands()) loader.advance();
  OverflowCheck overflow{p.fault};
  MaxPoolStrip<P>(p, first_filter + threadIdx.x / 4 * 2).run(strip, overflow, [&](int y) {
    return multiply_bands(loader, y - corner.y, memory);
  });
}

}  // namespace taut::stem

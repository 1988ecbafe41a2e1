// The configuration of wgmma_stem.cuh. The host compiler and NVRTC both read this file.
#pragma once

#include "backends/cuda/families/stem/stem_config.h"

namespace taut::stem {

/// A unit is 16 bytes: the pixels of one stride along a row, and zeros. A core matrix, as wgmma
/// reads it, is 8 units.
struct UnitLayout {
  static constexpr int kCoreBytes = 128, kFilters = 64;

  Config stem;
  int run;  ///< The columns of the result that one row of a core matrix stands for, in turn.

  constexpr bool fits() const { return stem.stride_x * stem.channels <= 8; }

  // A row of the window is whole units, and perhaps a partial one, which is staged separately.
  constexpr int whole_units() const { return stem.filter_width / stem.stride_x; }
  constexpr int partial_pixels() const { return stem.filter_width % stem.stride_x; }
  constexpr int row_units() const { return whole_units() + (partial_pixels() > 0 ? 1 : 0); }
  /// Of two units each.
  constexpr int row_steps() const { return (row_units() + 1) / 2; }
  constexpr int steps() const { return stem.filter_height * row_steps(); }

  // A staged row has these core matrices: those of whole units, then those of partial ones.
  constexpr int whole_cores() const { return run + whole_units() - 1; }
  constexpr int row_bytes() const {
    return (whole_cores() + (partial_pixels() > 0 ? run : 0)) * kCoreBytes;
  }
  /// A band is the rows of one stride. These are under one row of the result.
  constexpr int bands() const { return (stem.filter_height + stem.stride_y - 1) / stem.stride_y; }
  constexpr int band_bytes() const { return stem.stride_y * row_bytes(); }

  // Shared memory holds the filters, a ring of one more band, and zeros to pair an odd unit with.
  constexpr int ring_offset() const { return 2 * steps() * kFilters * 16; }
  constexpr int zeros_offset() const { return ring_offset() + (bands() + 1) * band_bytes(); }
  constexpr int shared_bytes() const { return zeros_offset() + row_units() % 2 * run * kCoreBytes; }
};

}  // namespace taut::stem

// Reductions over the pixels of a channels-last image, as in a group norm, from partial moments:
// the sums of the values and of their squares, which the kernel that makes the image can store too.
#pragma once

#include "codegen/split_reduction.h"

namespace taut::codegen {

/// How the rows of such reductions divide their operand.
struct ChannelGroups {
  Dim images, pixels;
  int64_t group_channels = 1;          ///< The adjacent ones that belong to one row.
  int first_pixel = 0, first_channel;  ///< Among the nest's axes.
};

/// Nothing unless all the reductions are sums of `buffer`'s elements, their squares or their
/// squared deviations, over each image's pixels.
std::optional<ChannelGroups> match_channel_groups(const loop::Nest& nest, int buffer,
                                                  int64_t channels);

/// A kernel goes through the pixels of all the images in tiles, and each warp of a tile stores one
/// part for each image that the tile touches. The buffer is of float32, with the axes
/// [channels / unit, 2, images, parts], and an image that touches fewer tiles leaves its last
/// unset.
struct PartialMoments {
  int buffer = -1;
  int unit = 1;  ///< So many adjacent channels are added up. It divides a group's.
  Dim images;
  Dim image_size;     ///< In pixels, or in patches of them.
  int tile_size = 1;  ///< Likewise.
  int tile_warps = 1;

  /// Whether a tile may touch several images.
  bool straddles() const { return images != 1 && !always_divisible(image_size, tile_size); }
  Dim parts() const {
    return tile_warps * ceil_div(image_size + (straddles() ? tile_size - 1 : 0), tile_size);
  }
};

struct ReductionFromMoments {
  loop::Nest combine;
  std::optional<loop::Nest> apply;  ///< As in a SplitReduction.
  Dims scratch_bytes;
};

/// Of the options, the chunks' length is not used.
ReductionFromMoments reduce_from_moments(const loop::Nest& nest, const ChannelGroups& groups,
                                         const PartialMoments& moments,
                                         const SplitOptions& options);

}  // namespace taut::codegen

// The host side of device/channel_moments.cuh.
#pragma once

#include "backends/cuda/compile/kernel_source.h"
#include "codegen/channel_moments.h"

namespace taut::cuda {

inline void write_channel_moments(KernelSource& source, const codegen::PartialMoments& moments) {
  source.address_function("channel_moments", source.output(moments.buffer, DataType::float32));
  source.constant("kMomentUnit", moments.unit);
  source.constant("kMomentTileSize", moments.tile_size);
  source.constant("kMomentTileWarps", moments.tile_warps);
  source.constant("kTilesStraddle", moments.straddles());
  source.size_function("images", moments.images);
  source.size_function("image_size", moments.image_size);
  source.size_function("moment_parts", moments.parts());
}

}  // namespace taut::cuda

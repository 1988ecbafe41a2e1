// The host side of device/channel_moments.cuh.
#pragma once

#include "backends/cuda/compile/kernel_source.h"
#include "codegen/channel_moments.h"

namespace taut::cuda {

struct ChannelMoments {
  codegen::PartialMoments layout;
  Dim images;

  void write(KernelSource& source) const {
    source.constant("kMomentUnit", layout.unit);
    source.address_function("channel_moments", source.output(layout.buffer, DataType::float32));
    source.size_function("moment_parts", images * layout.parts);
  }
};

}  // namespace taut::cuda

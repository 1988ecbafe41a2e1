// Which configurations of direct_conv.cuh are worth compiling.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/cuda/families/direct_conv/direct_conv_config.h"

namespace taut::cuda {

struct DirectConvShape {
  direct_conv::Config geometry;  ///< With the sizes of a patch and of its halo.
  std::int64_t patches = 0, filters = 0;
  std::int64_t pixel_bytes = 0;
  std::int64_t planes = 1, plane_taps = 1;  ///< Of a filter.
};

struct DirectConvChoice {
  direct_conv::Config config;
  double cycles = 0;  ///< A rough time.
};

/// The few that a rough model of the device expects most of, best first. Empty if none fits.
std::vector<DirectConvChoice> shortlist_direct_conv(const DirectConvShape& shape,
                                                    std::int64_t sm_count, int shared_bytes,
                                                    int breadth);

}  // namespace taut::cuda

// What both depthwise families on the tensor cores ask of a convolution over an image.
#pragma once

#include "backends/cuda/families/list.h"

namespace taut::cuda {

/// They read `lanes` channels at a time.
inline std::optional<Declined> why_no_depthwise_mma(const loop::Convolution& conv, int lanes) {
  if (!is_half(conv.type)) return decline("it takes 16-bit floats, not {}", conv.type);
  const auto is_usual = [](Dim size) {
    return size.is_constant() && size.min() >= 3 && size.max() <= 7;
  };
  if (!std::ranges::all_of(conv.window.size, is_usual) || conv.window.dilations != Shape{1, 1})
    return decline("it takes windows of 3 to 7 pixels a side, with no dilation");
  if (conv.channels().constant().value_or(0) == 0 || !always_divisible(conv.channels(), lanes))
    return decline("its {} channels are not a constant multiple of {}", conv.channels(), lanes);
  return std::nullopt;
}

}  // namespace taut::cuda

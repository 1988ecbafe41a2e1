#pragma once

#include "backends/cuda/compile/kernel_source.h"
#include "backends/cuda/device/sliding_window_config.h"

namespace taut::cuda {

/// Writes the members of the concept HasWindow, for a convolution over one to three axes.
inline void write_window(KernelSource& source, loop::Convolution conv) {
  struct Names {
    const char *filter, *stride, *dilation, *size, *result_size, *padding;
  };
  source.constant("kHasDepth", conv.window.rank() == 3);
  conv = codegen::with_more_axes(conv, 3);
  for (int axis = 0;
       const Names& names :
       {Names{"kFilterDepth", "kStrideZ", "kDilationZ", "depth", "result_depth", "pad_front"},
        Names{"kFilterHeight", "kStrideY", "kDilationY", "height", "result_height", "pad_top"},
        Names{"kFilterWidth", "kStrideX", "kDilationX", "width", "result_width", "pad_left"}}) {
    source.constant(names.filter, conv.window.size[axis]);
    source.constant(names.stride, conv.window.strides[axis]);
    source.constant(names.dilation, conv.window.dilations[axis]);
    source.size_function(names.size, conv.input_shape[2 + axis]);
    source.size_function(names.result_size, conv.result_shape[2 + axis]);
    source.size_function(names.padding, conv.window.pad_before[axis]);
    ++axis;
  }
}

/// Whether sliding_window.cuh can move the window along that axis, given the registers.
inline bool can_slide(const ir::Window& window, int axis) {
  const Dim size = window.size[axis];
  const auto is_short = [&](Dim padding) {
    return padding.min() >= 0 && padding.max() < size.min();
  };
  return size.is_constant() && window.dilations[axis] == 1 && is_short(window.pad_before[axis]) &&
         is_short(window.pad_after[axis]);
}

/// For a window of a constant size over two axes, in an image of that width. It has no strip yet.
inline SlidingWindow make_sliding_window(const ir::Window& window, Dim width, int own_columns) {
  SlidingWindow w{.height = static_cast<int>(window.size[0].offset()),
                  .width = static_cast<int>(window.size[1].offset()),
                  .stride_y = static_cast<int>(window.strides[0]),
                  .stride_x = static_cast<int>(window.strides[1]),
                  .own_columns = own_columns};
  const Dim last_start = width + window.pad_before[1] + window.pad_after[1] - w.width;
  if (width.max() <= w.columns() && last_start.max() < w.columns() &&
      window.pad_before[1].is_constant())
    w.whole_padding = static_cast<int>(window.pad_before[1].offset());
  return w;
}

/// As C++ source.
inline std::string window_literal(const SlidingWindow& w) {
  return format("SlidingWindow{{{}, {}, {}, {}, {}, {}, {}}}", w.height, w.width, w.stride_y,
                w.stride_x, w.own_columns, w.strip_height, w.whole_padding);
}

}  // namespace taut::cuda

#pragma once

#include <array>

#include "loop/contractions.h"

namespace taut::cpu {

/// A window over three axes. One over fewer has sizes of 1 in front.
struct Geometry {
  using Triple = std::array<int64_t, 3>;
  Triple input, result, size, strides, dilations, pad_before;
  Shape offsets;  ///< Of each tap's pixel from the first one's.

  Geometry(const loop::Convolution& conv, const Bindings& sizes)
      : input(last_three(evaluate(conv.input_shape, sizes), conv, 1)),
        result(last_three(evaluate(conv.result_shape, sizes), conv, 1)),
        size(last_three(evaluate(conv.window.size, sizes), conv, 1)),
        strides(last_three(conv.window.strides, conv, 1)),
        dilations(last_three(conv.window.dilations, conv, 1)),
        pad_before(last_three(evaluate(conv.window.pad_before, sizes), conv, 0)) {
    for (int64_t z = 0; z < size[0]; ++z) {
      for (int64_t y = 0; y < size[1]; ++y) {
        for (int64_t x = 0; x < size[2]; ++x)
          offsets.push_back((z * dilations[0] * input[1] + y * dilations[1]) * input[2] +
                            x * dilations[2]);
      }
    }
  }

  static Triple last_three(const Shape& list, const loop::Convolution& conv, int64_t filler) {
    Triple triple{filler, filler, filler};
    std::copy_backward(list.end() - conv.window.rank(), list.end(), triple.end());
    return triple;
  }

  /// Calls `visit` for each tap of a result pixel, with the input pixel under it or -1 for padding.
  template <class Visitor>
  void for_each_tap(int64_t pixel, const Visitor& visit) const {
    Triple corner;
    bool is_inside = true;
    for (int axis = 2; axis >= 0; --axis) {
      const int64_t outer =
          pixel < result[axis] ? 0 : (result[axis] == 1 ? pixel : pixel / result[axis]);
      corner[axis] = (pixel - outer * result[axis]) * strides[axis] - pad_before[axis];
      is_inside &=
          corner[axis] >= 0 && corner[axis] + (size[axis] - 1) * dilations[axis] < input[axis];
      pixel = outer;
    }
    if (is_inside) {
      const int64_t first =
          ((pixel * input[0] + corner[0]) * input[1] + corner[1]) * input[2] + corner[2];
      for (const int64_t offset : offsets) visit(first + offset);
      return;
    }
    const auto step = [&](int64_t outer, int axis, int64_t tap) {
      const int64_t at = corner[axis] + tap * dilations[axis];
      return outer < 0 || at < 0 || at >= input[axis] ? -1 : outer * input[axis] + at;
    };
    for (int64_t z = 0; z < size[0]; ++z) {
      for (int64_t y = 0; y < size[1]; ++y) {
        const int64_t line = step(step(pixel, 0, z), 1, y);
        for (int64_t x = 0; x < size[2]; ++x) visit(step(line, 2, x));
      }
    }
  }
};

}  // namespace taut::cpu

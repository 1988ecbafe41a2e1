// Operators that read an image at points which follow from data.
#include <limits>

#include "ir/interpolation.h"
#include "onnx/import/import.h"
#include "onnx/operators/common/convolution.h"

namespace taut::onnx {
namespace {

/// One neighbour along one axis.
struct Tap {
  Value index, weight;
};
using Taps = std::vector<Tap>;

/// The neighbours of each point. `place` says where one that may be outside is read, and by how
/// much it counts.
Taps taps_around(Value point, const std::string& mode, const std::function<Tap(Value)>& place) {
  if (mode == "nearest") return {place(map(Function::round, {point}))};
  const int radius = mode == "cubic" ? 2 : 1;
  return transformed(axis_range(1 - radius, radius + 1), [&](int offset) {
    const Value neighbour = map(Function::floor, {point}) + offset;
    const Tap tap = place(neighbour);
    return Tap{tap.index, tap.weight * (radius == 2 ? cubic_weight(neighbour - point, -0.75)
                                                    : linear_weight(neighbour - point))};
  });
}

auto zeros_outside(Dim size) {
  return [=](Value neighbour) {
    // The indices are often stored, and 32 bits halve that.
    const Value index = cast(nearest_inside(neighbour, size),
                             size.max() < 1 << 30 ? DataType::int32 : DataType::int64);
    return Tap{index,
               cast(equal(cast(index, neighbour.element()), neighbour), neighbour.element())};
  };
}

/// Joins the weighted pixels of `image`, which has its channels last, over every combination of
/// taps. `index` has the coordinates that come before those of the taps.
Value blend(Value image, const Values& index, const std::vector<Taps>& axes,
            Function join = Function::add, Value weight = {}) {
  if (axes.empty()) return gather(image, 0, index) * with_axis(cast(weight, image.element()), -1);
  Value total;
  for (const Tap& tap : axes[0]) {
    const Value term =
        blend(image, concatenated(index, {tap.index}), sublist(axes, 1, length(axes)), join,
              weight ? weight * tap.weight : tap.weight);
    total = total ? map(join, {total, term}) : term;
  }
  return total;
}

Value as_interpolable(Value x) {
  return is_float(x.element()) ? widen(x) : cast(x, DataType::float32);
}

Value grid_sample(Import& op) {
  const Value x = as_interpolable(op.input(0));
  expect_valid(x.rank() > 2 && x.rank() <= 5, "it takes images of one to three axes, not shape {}",
               x.shape());
  const Value grid = widen(op.input(1, x.rank()));
  std::string mode = op.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  if (mode.starts_with("bi")) mode.erase(0, 2);
  const std::string padding = op.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligned = op.flag("align_corners");

  const auto axes = transformed(axis_range(2, x.rank()), [&](int axis) {
    const Dim size = x.size(axis);
    const Value unit = pick(grid, x.rank() - 1, x.rank() - 1 - axis) + 1;
    const Value extent = number(op.graph(), size, unit.element());
    return taps_around(
        aligned ? unit / 2 * (extent - 1) : (unit * extent - 1) / 2, mode, [&](Value neighbour) {
          if (padding == "zeros") return zeros_outside(size)(neighbour);
          if (padding == "reflection") {
            const Value period = maximum(aligned ? extent * 2 - 2 : extent * 2, 1);
            const Value folded = wrapped(neighbour, period);
            neighbour = minimum(folded, period - folded - (aligned ? 0 : 1));
          }
          return Tap{nearest_inside(neighbour, size), broadcast_to(scalar(unit, 1), unit.shape())};
        });
  });
  const Value samples =
      blend(channels_last(x), {iota(op.graph(), x.size(0), 0, x.rank() - 1)}, axes);
  return cast(move_axis(samples, x.rank() - 1, 1), op.input(0).element());
}

Value affine_grid(Import& op) {
  const Value theta = widen(op.input(0, 3));
  const Dims size = op.sizes(1);
  const int rank = length(size) - 2;
  expect_valid(rank == 2 || rank == 3, "size {} is not that of an image of two or three axes",
               size);
  const Value matrices =
      reshape(theta, concatenated(concatenated({theta.size(0)}, Dims(rank, 1)), {rank, rank + 1}));
  Value grid = pick(matrices, rank + 2, rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Value steps =
        cast(iota(op.graph(), size[axis + 2], axis + 1, rank + 2), theta.element()) * 2;
    const Value count = number(op.graph(), size[axis + 2], theta.element());
    const Value unit =
        op.flag("align_corners") ? steps / maximum(count - 1, 1) - 1 : (steps + 1) / count - 1;
    grid = grid + unit * pick(matrices, rank + 2, rank - 1 - axis);
  }
  return cast(grid, op.input(0).element());
}

/// The points are [region, row, column, sample down, sample across]. A region with fewer samples
/// than the most gives the others no weight.
Value roi_align(Import& op) {
  const Value x = widen(op.input(0, 4));
  const Dim regions = op.input(1, 2).size(0);
  const bool by_centers =
      op.opset() >= 16 && op.choice("coordinate_transformation_mode",
                                    {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Value corners = widen(op.input(1)) * op.real("spatial_scale", 1) - (by_centers ? 0.5 : 0);
  const int64_t ratio = op.integer("sampling_ratio", 0);
  const bool takes_mean = op.choice("mode", {"avg", "max"}) == "avg";

  const auto axes = transformed(Axes{0, 1}, [&](int axis) {
    const int64_t bins = op.integer(axis == 0 ? "output_height" : "output_width", 1);
    const Value start = along_axis(pick(corners, 1, 1 - axis), 0, 5);
    const Value extent = along_axis(pick(corners, 1, 3 - axis), 0, 5) - start;
    const Value bin = (by_centers ? extent : maximum(extent, 1)) / static_cast<double>(bins);
    const Value samples = ratio > 0 ? scalar(bin, static_cast<double>(ratio))
                                    : maximum(map(Function::ceil, {bin}), 0);
    const Dim most =
        ratio > 0
            ? ratio
            : read_size(cast(maximum(reduce(Reduction::max, samples, {0}), 1), DataType::int64),
                        {1, 2, kUnbounded});
    const Value sample = cast(iota(op.graph(), most, axis + 3, 5), x.element());
    const Value point = start + cast(iota(op.graph(), bins, axis + 1, 5), x.element()) * bin +
                        (sample + 0.5) * bin / maximum(samples, 1);

    const Value size = number(op.graph(), x.size(axis + 2), x.element());
    Value share =
        cast(less(sample, samples) & logical_not(less(point, -1) | less(size, point)), x.element());
    if (takes_mean) share = share / maximum(samples, 1);
    return taps_around(maximum(minimum(point, size - 1), 0), "linear", [&](Value neighbour) {
      return Tap{nearest_inside(neighbour, x.size(axis + 2)), share};
    });
  });
  const Value images =
      along_axis(with_size(op.input(2, 1), 0, regions, "each region needs a batch index"), 0, 5);
  const Value samples =
      blend(channels_last(x), {images}, axes, takes_mean ? Function::add : Function::max);
  const Value pooled = reduce(takes_mean ? Reduction::sum : Reduction::max, samples, {3, 4});
  return cast(
      move_axis(reshape(pooled, {regions, pooled.size(1), pooled.size(2), x.size(1)}), 3, 1),
      op.input(0).element());
}

Value max_roi_pool(Import& op) {
  constexpr double kNothing = -std::numeric_limits<double>::infinity();
  const Value rois = widen(op.input(1, 2));
  const auto bins = op.attribute<Shape>("pooled_shape");
  expect_valid(bins.size() == 2, "pooled_shape is {}", bins);
  const Value scaled = rois * op.real("spatial_scale", 1);
  const Value corners =
      map(Function::floor, {map(Function::abs, {scaled}) + 0.5}) * map(Function::sign, {scaled});
  Value y = gather(op.input(0, 4), 0, {cast(pick(rois, 1, 0), DataType::int64)});
  for (const int axis : {3, 2}) {
    const Value start = along_axis(pick(corners, 1, 4 - axis), 0, 5);
    const Value bin = maximum(along_axis(pick(corners, 1, 6 - axis), 0, 5) - start + 1, 1) /
                      static_cast<double>(bins[axis - 2]);
    const Value number = cast(iota(op.graph(), bins[axis - 2], axis, 5), rois.element());
    const Value offset = cast(iota(op.graph(), y.size(axis), axis + 1, 5), rois.element()) - start;
    const Value inside = less_equal(map(Function::floor, {number * bin}), offset) &
                         less(offset, map(Function::ceil, {(number + 1) * bin}));
    y = without_axis(
        reduce(Reduction::max, select(inside, with_axis(y, axis), kNothing), {axis + 1}), axis + 1);
  }
  return select(equal(y, kNothing), 0, y);
}

/// Samples [image, offset group, tap, position..., channel], and then convolves with a single tap.
Value deform_conv(Import& op) {
  const Value x = widen(op.input(0));
  const Value weights = widen(op.input(1));
  const ir::Window window = read_window(op, x.shape(), filter_size(op, weights));
  const int rank = window.rank();
  const int64_t groups = op.integer("offset_group", 1);
  expect_valid(groups > 0 && rank <= 3, "{} offset groups do not fit shape {}", groups, x.shape());
  const Dim taps = product(window.size);
  const Dims positions = transformed(
      axis_range(0, rank), [&](int axis) { return window.result_size(axis, x.size(axis + 2)); });
  const Value offsets =
      reshape(widen(op.input(2)), concatenated({x.size(0), groups, taps, rank}, positions));
  const Values tap = coordinates(iota(op.graph(), taps, 2, rank + 3), window.size);
  const auto axes = transformed(axis_range(0, rank), [&](int axis) {
    const Value regular = iota(op.graph(), positions[axis], axis + 3, rank + 3) *
                              static_cast<double>(window.strides[axis]) +
                          tap[axis] * static_cast<double>(window.dilations[axis]) -
                          number(op.graph(), window.pad_before[axis]);
    return taps_around(cast(regular, x.element()) + pick(offsets, 3, axis), "linear",
                       zeros_outside(x.size(axis + 2)));
  });
  const Value grouped = reshape(
      x, concatenated({x.size(0), groups, x.size(1) / groups}, sublist(x.shape(), 2, x.rank())));
  const Value mask = op.has_input(4) ? reshape(widen(op.input(4)),
                                               concatenated({x.size(0), groups, taps}, positions))
                                     : Value();
  const Value samples =
      blend(move_axis(grouped, 2, rank + 2),
            {iota(op.graph(), x.size(0), 0, rank + 3), iota(op.graph(), groups, 1, rank + 3)}, axes,
            Function::add, mask);

  const ir::op::Conv pointwise{{{1}, {1}, {1}, {0}, {0}}, op.integer("group", 1)};
  Value y = op.graph().add(
      pointwise,
      {reshape(move_axis(samples, rank + 3, 2), {x.size(0), x.size(1) * taps, product(positions)}),
       reshape(weights, {weights.size(0), weights.size(1) * taps, 1})});
  if (op.has_input(3)) y = y + along_axis(widen(op.input(3)), 1, 3);
  return cast(reshape(y, concatenated({x.size(0), weights.size(0)}, positions)),
              op.input(0).element());
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid", affine_grid},  {"DeformConv", deform_conv}, {"GridSample", grid_sample},
      {"MaxRoiPool", max_roi_pool}, {"RoiAlign", roi_align},
  };
}

}  // namespace taut::onnx

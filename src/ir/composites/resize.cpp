#include "ir/composites/resize.h"

#include "base/tensor.h"
#include "ir/algorithms.h"
#include "ir/control.h"
#include "ir/interpolation.h"
#include "ir/type_rules.h"

namespace taut::ir::op {
namespace {

const CompositeRegistration<Resize> kResize;

/// Positions and weights are computed in this type.
constexpr DataType kExact = DataType::float64;

/// How one axis changes.
struct Stretch {
  int axis;
  Dim old_size, size;
  Value scale;
  Value length;  ///< The size before it was rounded.
  Value roi_start = {}, roi_end = {};
};

Stretch stretch_of(const Resize& resize, const Values& operands, int i) {
  Graph& graph = operands[0].graph();
  const Dim old_size = operands[0].size(resize.axes[i]);
  const Value old = number(graph, old_size, kExact);
  const Value size = number(graph, resize.sizes[i], kExact);
  const Value scale = resize.has_scales ? pick(operands[1], 0, i) : size / old;
  Stretch stretch{resize.axes[i], old_size, resize.sizes[i], scale,
                  resize.has_scales ? scale * old : size};
  if (resize.crops()) {
    stretch.roi_start = pick(pick(operands.back(), 0, 0), 0, i);
    stretch.roi_end = pick(pick(operands.back(), 0, 1), 0, i);
  }
  return stretch;
}

/// Where in the input each position of the result lies.
Value source_positions(const Resize& resize, const Stretch& s) {
  Graph& graph = s.scale.graph();
  const std::string& transformation = resize.transformation;
  const Value x = cast(iota(graph, s.size), kExact);
  const Value old = number(graph, s.old_size, kExact);
  const Value last = number(graph, s.size - 1, kExact);
  const Value is_single = less(last, 1);
  // Multiplying first keeps a position that is a whole number or a half exact.
  const auto unscaled = [&](Value position) { return position * old / s.length; };
  if (transformation == "asymmetric") return unscaled(x);
  if (transformation == "tf_half_pixel_for_nn") return unscaled(x + 0.5);
  if (transformation == "align_corners") return select(is_single, 0, x * (old - 1) / last);
  if (resize.crops())
    return (s.roi_start + (s.roi_end - s.roi_start) * select(is_single, 0.5, x / last)) * (old - 1);
  const Value centered = unscaled(x + 0.5) - 0.5;
  if (transformation == "half_pixel_symmetric")
    return centered + old / 2 * (1 - number(graph, s.size, kExact) / s.length);
  return transformation == "pytorch_half_pixel" ? select(is_single, 0, centered) : centered;
}

Value rounded_position(const std::string& rounding, Value source, Value scale) {
  const auto down = [](Value x) { return map(Function::floor, {x}); };
  if (rounding == "legacy") return select(less(scale, 1), -down(-source), down(source));
  if (rounding.starts_with("round"))
    return rounding.ends_with("ceil") ? down(source + 0.5) : -down(0.5 - source);
  return rounding == "ceil" ? -down(-source) : down(source);
}

DataType mixing_type(DataType type) {
  return is_float(type) ? compute_type(type) : DataType::float32;
}

/// It widens what it has gathered, so that no wide copy of the whole input is stored.
Value gather_for_mixing(Value x, int axis, const Values& indices) {
  return cast(gather(x, axis, indices), mixing_type(x.element()));
}

/// The elements along one axis that each position of the result mixes. Both are [size, taps].
struct Taps {
  int axis;
  Value index, weights;
};

Taps find_taps(const Resize& resize, Value x, Value source, const Stretch& stretch) {
  const int axis = stretch.axis;
  const int radius = resize.mode == "cubic" ? 2 : 1;
  // Against aliasing, the kernel widens as the image shrinks.
  const Value narrowing = resize.antialiases ? minimum(stretch.scale, 1) : scalar(source, 1);
  Dim reach = radius;
  if (resize.antialiases) {
    const Value widened = map(Function::ceil, {scalar(source, radius) / narrowing});
    reach = read_size(cast(widened, DataType::int64), {1, 2, kUnbounded});
  }
  const Value offsets = cast(iota(x.graph(), 2 * reach) - number(x.graph(), reach - 1), kExact);
  const Value neighbours = with_axis(map(Function::floor, {source}), 1) + offsets;
  const Value index = nearest_inside(neighbours, x.size(axis));
  const Value distance = (neighbours - with_axis(source, 1)) * narrowing;
  Value weights =
      resize.mode == "cubic" ? cubic_weight(distance, resize.cubic_a) : linear_weight(distance);
  if (resize.excludes_outside) weights = select(equal(cast(index, kExact), neighbours), weights, 0);
  if (resize.excludes_outside || resize.antialiases) weights = weights / sum(weights, {1});
  return {axis, index, cast(weights, mixing_type(x.element()))};
}

/// Interpolates along several axes at once, given in ascending order. `indices` has the taps that
/// are already chosen along the last of them.
Value mix_taps(Value x, const std::vector<Taps>& all, Values indices = {}) {
  const int first = all.front().axis;
  const int count = all.back().axis + 1 - first;
  if (length(indices) == count) return gather_for_mixing(x, first, indices);
  const int axis = all.back().axis - length(indices);
  const auto with = [&](Value index) {
    return mix_taps(x, all, concatenated({along_axis(index, axis - first, count)}, indices));
  };
  const auto taps = std::ranges::find(all, axis, &Taps::axis);
  if (taps == all.end()) return with(iota(x.graph(), x.size(axis)));
  Value total;
  for (int64_t tap = 0; tap < taps->index.size(1).offset(); ++tap) {
    const Value mixed = with(pick(taps->index, 1, tap));
    const Value term = mixed * along_axis(pick(taps->weights, 1, tap), axis, x.rank());
    total = total ? total + term : term;
  }
  return total;
}

Value interpolate(Value x, const Taps& taps) {
  constexpr int64_t kMostUnrolled = 4;
  const auto& [axis, index, weights] = taps;
  if (index.size(1).max() > kMostUnrolled || !index.size(1).is_constant()) {
    const Value lined_up =
        reshape(weights, concatenated(weights.shape(), Dims(x.rank() - axis - 1, 1)));
    return without_axis(sum(gather_for_mixing(x, axis, {index}) * lined_up, {axis + 1}), axis + 1);
  }
  return mix_taps(x, {taps});
}

}  // namespace

std::vector<std::string> Resize::transformations() {
  return {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
          "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"};
}

std::vector<std::string> Resize::roundings() {
  return {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"};
}

Types Resize::infer(const Types& operands) const {
  expect_one_of("mode", mode, {"nearest", "linear", "cubic"});
  expect_one_of("transformation", transformation, transformations());
  expect_one_of("rounding", rounding, concatenated(roundings(), {"legacy"}));
  Types taken{operands[0]};
  if (has_scales) taken.push_back({kExact, {length(axes)}});
  if (crops()) taken.push_back({kExact, {2, length(axes)}});
  expect_valid(operands == taken, "it takes {}, but was given {}", taken, operands);

  Dims shape = operands[0].shape;
  Axes ascending = axes;
  std::ranges::sort(ascending);
  expect_axes(ascending, length(shape));
  expect_valid(sizes.size() == axes.size(), "sizes {} do not fit axes {}", sizes, axes);
  for (int i = 0; i < length(axes); ++i) shape[axes[i]] = sizes[i];
  return {shaped(operands[0].element, shape)};
}

Values Resize::decompose(const Values& operands) const {
  Value x = operands[0];
  Graph& graph = x.graph();
  const DataType type = x.element();
  const bool is_nearest = mode == "nearest";
  Value outside = filled(graph, DataType::boolean, 0);
  // With two taps an axis, reading all the corners costs less than storing a pass for each axis.
  const bool is_one_pass = mode == "linear" && !antialiases && length(axes) <= 3;
  std::vector<Taps> all_taps;
  for (int i = 0; i < length(axes); ++i) {
    const Stretch s = stretch_of(*this, operands, i);
    const Value source = source_positions(*this, s);
    if (crops()) {
      const Value last = number(graph, s.old_size - 1, kExact);
      outside = outside | along_axis(less(source, 0) | less(last, source), s.axis, x.rank());
    }
    if (is_nearest) {
      x = gather(x, s.axis,
                 {nearest_inside(rounded_position(rounding, source, s.scale), s.old_size)});
    } else if (is_one_pass) {
      all_taps.push_back(find_taps(*this, x, source, s));
    } else {
      x = interpolate(x, find_taps(*this, x, source, s));
    }
  }
  std::ranges::sort(all_taps, {}, &Taps::axis);
  if (!all_taps.empty()) x = mix_taps(x, all_taps);
  if (crops()) x = select(outside, extrapolation, x);
  if (x.element() == type || is_float(type)) return {cast(x, type)};
  return {cast(clamp(map(Function::round, {x}), real_at(identity(Reduction::max, type), 0),
                     real_at(identity(Reduction::min, type), 0)),
               type)};
}

}  // namespace taut::ir::op

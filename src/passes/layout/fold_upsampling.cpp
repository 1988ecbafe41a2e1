// After nearest-neighbour upsampling, several taps of a convolution read copies of one pixel. With
// their weights added, it is a sub-pixel convolution of the small image: one set of filters for
// each phase, then a pixel shuffle. For 3x3 filters and a factor of 2, that is 4/9 of the products.
#include "base/tensor.h"
#include "ir/algorithms.h"
#include "ir/composites/resize.h"
#include "passes/simplify/simplify.h"

namespace taut::passes {
namespace {

/// Whether element i of the result is element i / factor of the input, for a whole factor.
bool repeats_elements(const op::Resize& resize) {
  if (resize.mode != "nearest") return false;
  if (resize.transformation == "asymmetric" || resize.transformation == "tf_half_pixel_for_nn")
    return resize.rounding == "floor" || resize.rounding == "legacy";
  return resize.transformation.find("half_pixel") != std::string::npos &&
         resize.rounding.starts_with("round");
}

/// For each spatial axis, how many times a resize repeats each pixel.
std::optional<Shape> upsampling_factors(Value resized) {
  constexpr int64_t kMostCopies = 8;
  const auto* resize = resized.as<op::Resize>();
  if (resize == nullptr || !repeats_elements(*resize)) return std::nullopt;
  const Tensor* scales = resize->has_scales ? constant_of(resized.operand(1)) : nullptr;
  if (resize->has_scales && scales == nullptr) return std::nullopt;
  Shape factors(resized.rank() - 2, 1);
  for (int i = 0; i < length(resize->axes); ++i) {
    const int axis = resize->axes[i];
    int64_t factor = kMostCopies;
    while (factor > 0 && resized.operand().size(axis) * factor != resized.size(axis)) --factor;
    if (axis < 2 || factor == 0 ||
        (scales != nullptr && real_at(*scales, i) != static_cast<double>(factor)))
      return std::nullopt;
    factors[axis - 2] = factor;
  }
  return factors;
}

/// `taps` has a matrix for each tap of a window, whose first axis has that `size`. In the result
/// that axis is last, and has become two: the phase, and the pixel that the taps read.
Values add_taps_of_each_pixel(const Values& taps, int64_t size, int64_t factor) {
  const int64_t others = length(taps) / size, pixels = (size - 1) / factor + 1;
  Values sums(others * factor * pixels);
  for (int64_t i = 0; i < length(taps); ++i) {
    for (int64_t phase = 0; phase < factor; ++phase) {
      Value& sum = sums[(i % others * factor + phase) * pixels + (phase + i / others) / factor];
      sum = sum ? sum + taps[i] : taps[i];
    }
  }
  return sums;
}

/// The filters of all the phases, with the phase outermost.
Value sub_pixel_weights(Value weights, const Shape& factors, const Dims& window) {
  const int rank = length(factors);
  const Value by_tap =
      transpose(reshape(weights, {weights.size(0), weights.size(1),
                                  product(sublist(weights.shape(), 2, weights.rank()))}),
                {2, 0, 1});
  Values taps;
  for (int64_t i = 0; i < by_tap.size(0).offset(); ++i)
    taps.push_back(widen(slice(by_tap, 0, i, 1)));
  Dims shape;
  Axes phases;
  Axes others{2 * rank, 2 * rank + 1};
  for (int axis = 0; axis < rank; ++axis) {
    taps = add_taps_of_each_pixel(taps, weights.size(2 + axis).offset(), factors[axis]);
    shape.insert(shape.end(), {factors[axis], window[axis]});
    phases.push_back(2 * axis);
    others.push_back(2 * axis + 1);
  }
  for (Value& tap : taps) tap = cast(tap, weights.element());
  const Value all = reshape(concat(taps, 0), concatenated(shape, sublist(weights.shape(), 0, 2)));
  return reshape(transpose(all, concatenated(phases, others)),
                 concatenated({weights.size(0) * element_count(factors), weights.size(1)}, window));
}

/// The window over the small image. There is none if the phases would differ in their taps: a
/// weight of zero must not multiply a pixel outside the old window, which might be NaN.
std::optional<ir::Window> sub_pixel_window(const ir::Window& old, const Shape& factors) {
  const Shape ones(old.rank(), 1);
  if (old.strides != ones || old.dilations != ones) return std::nullopt;
  ir::Window window{{}, ones, ones};
  for (int axis = 0; axis < old.rank(); ++axis) {
    if (!always_divisible(old.size[axis] - 1, factors[axis]) || old.pad_before[axis].min() < 0 ||
        old.pad_after[axis].min() < 0)
      return std::nullopt;
    window.size.push_back((old.size[axis] - 1) / factors[axis] + 1);
    window.pad_before.push_back(ceil_div(old.pad_before[axis], factors[axis]));
    window.pad_after.push_back(ceil_div(old.pad_after[axis], factors[axis]));
  }
  return window;
}

bool is_worth_folding(Value conv, const ir::Window& window, Value image) {
  constexpr int64_t kFewestPixels = 128;   // with fewer, the larger weights take longer to read
  constexpr int64_t kEnoughChannels = 64;  // for the products saved to repay the shuffle
  const Dim pixels = image.size(0) * product(sublist(image.shape(), 2, image.rank()));
  return 3 * optimum(product(window.size)) <=
             2 * optimum(product(conv.as<op::Conv>()->window.size)) &&
         optimum(pixels) >= kFewestPixels &&
         optimum(image.size(1)) >= std::min(optimum(conv.size(1)), kEnoughChannels);
}

Value as_sub_pixel_convolution(Value value) {
  const auto* conv = value.as<op::Conv>();
  if (conv == nullptr || conv->groups != 1 || !is_float(value.element()) ||
      !is_constant(value.operand(1)) || is_quantized(value.operand(1).element()))
    return {};
  const Value input = value.operand();
  const Value resized = ir::is_any<op::Cast>(input) ? input.operand() : input;
  const auto factors = upsampling_factors(resized);
  const auto window = factors ? sub_pixel_window(conv->window, *factors) : std::nullopt;
  if (!window || !is_worth_folding(value, *window, resized.operand())) return {};
  const Value weights = sub_pixel_weights(value.operand(1), *factors, window->size);
  if (!is_constant(weights) || !is_finite(*present_contents(weights))) return {};
  Value result = ir::shuffle_pixels(
      value.graph().add(op::Conv{*window}, {cast(resized.operand(), input.element()), weights}),
      *factors);
  for (int axis = 0; axis < window->rank(); ++axis) {
    result = slice(result, axis + 2, -conv->window.pad_before[axis] % (*factors)[axis],
                   value.size(axis + 2));
  }
  return result;
}

}  // namespace

void fold_upsampling(Graph& graph) { rewrite_and_simplify(graph, as_sub_pixel_convolution); }

}  // namespace taut::passes

// Primitives that change an image's size.
#include "base/tensor.h"
#include "mindspore/primitive.h"

namespace taut::mindspore {
namespace {

/// Its new height and width, as int64.
Name resized_plane(Primitive& op, const Name& image) {
  enum Field { height = 2, width };
  const Shape stated{op.integer(height), op.integer(width)};
  if (op.input_count() == 1) return op.list(stated);
  const StoredTensor& given = op.stored(1);
  const int64_t count = given.shape.size() == 1 ? given.shape[0] : 0;
  expect_implemented(count != 1, "a zoom factor is not supported");
  // Two numbers, or one for each axis.
  const Name all = op.input(1);
  const Name first = op.add("Div", {op.add("Shape", {all}), op.list({4})});
  Name pair = op.add("Slice", {all, first, op.add("Add", {first, op.list({2})})});
  if (element_type(given.type) == DataType::int32 || element_type(given.type) == DataType::int64)
    return op.cast(pair, DataType::int64);
  const Name plane = op.add("Shape", {image}, {{"start", int64_t{2}}});
  if (op.is_constant(1)) {  // whole factors keep open sizes symbolic
    const std::vector<double> factors = to_reals(op.weights(1));
    const auto is_whole = [](double x) {
      return x >= 1 && x <= 1 << 16 && x == static_cast<int>(x);
    };
    if (std::ranges::all_of(factors, is_whole))
      return op.add("Mul", {plane, op.cast(pair, DataType::int64)});
  }
  const Name exact = op.add("Mul", {op.cast(plane, DataType::float32), pair});
  return op.cast(op.add("Add", {exact, op.scalar_like(0.5, exact)}), DataType::int64);
}

void resize(Primitive& op) {
  enum Field {
    layout,
    method,
    keeps_ratio = 4,
    coordinates,
    cubic,
    outside,
    extrapolation,
    rounding
  };
  enum Method { linear, nearest };
  constexpr std::array kCoordinates{"asymmetric", "align_corners", "half_pixel"};
  constexpr int kAlignCorners = 1;
  expect_channels_last(op, layout);
  // MindSpore Lite's kernel rounds by the coordinates' mode, whatever the field says.
  op.fields().ignore({cubic, outside, extrapolation, rounding});
  const int kind = op.choice(method), mode = op.choice(coordinates);
  expect_implemented(kind == linear || kind == nearest, "only linear and nearest are supported");
  expect_implemented(mode >= 0 && mode < length(kCoordinates),
                     "coordinate mode {} is not supported", mode);
  expect_implemented(!op.fields().flag(keeps_ratio), "keeping the aspect ratio is not supported");
  const Name x = op.input(0, Layout::channels_first);
  const Name result =
      op.add("Resize", {x, "", "", resized_plane(op, x)},
             {{"axes", Shape{2, 3}},
              {"mode", kind == linear ? "linear" : "nearest"},
              {"coordinate_transformation_mode", kCoordinates[mode]},
              {"nearest_mode", mode == kAlignCorners ? "round_prefer_ceil" : "floor"}});
  op.set_output(result, Layout::channels_first);
}

void move_blocks(Primitive& op, const std::string& type) {
  enum Field { block, layout, order };
  expect_channels_last(op, layout);
  Attributes attributes{{"blocksize", op.integer(block)}};
  if (type == "DepthToSpace" && !op.fields().bytes(order).empty())
    attributes["mode"] = std::string(op.fields().bytes(order));
  op.set_output(op.add(type, {op.input(0, Layout::channels_first)}, attributes),
                Layout::channels_first);
}

/// The amounts are a pair for each axis.
void pad(Primitive& op) {
  enum Field { stated_amounts, mode, value };
  enum Mode { constant, reflect };
  op.fields().ignore({stated_amounts});  // the second input replaces them
  const int kind = op.choice(mode);
  expect_implemented(kind == constant || kind == reflect, "padding mode {} is not supported", kind);
  const Layout layout = op.shared_layout(1);
  Name pairs = op.add("Reshape", {op.sizes(1), op.list({-1, 2})});
  if (layout == Layout::channels_first) pairs = op.add("Gather", {pairs, op.list({0, 3, 1, 2})});
  const Name amounts = op.add("Reshape", {op.add("Transpose", {pairs}), op.list({-1})});
  const Name x = op.input(0, layout), stated = op.scalar_like(op.real(value), x);
  const Name filler = op.input_count() > 2 ? op.add("CastLike", {op.input(2), x}) : stated;
  op.set_output(
      op.add("Pad", {x, amounts, filler}, {{"mode", kind == constant ? "constant" : "reflect"}}),
      layout);
}

}  // namespace

void expect_channels_last(Primitive& op, int field) {
  expect_implemented(op.fields().scalar<std::int32_t>(field) == kNhwc, "only NHWC is supported");
}

Rules image_rules() {
  return {{"DepthToSpace", [](Primitive& op) { move_blocks(op, "DepthToSpace"); }},
          {"PadFusion", pad},
          {"Resize", resize},
          {"SpaceToDepth", [](Primitive& op) { move_blocks(op, "SpaceToDepth"); }}};
}

}  // namespace taut::mindspore

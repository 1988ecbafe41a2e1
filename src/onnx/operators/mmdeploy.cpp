// The operators that OpenMMLab's mmdeploy exports for its TensorRT plugins.
#include "onnx/operators/common/plugin_fields.h"
#include "onnx/operators/common/suppression.h"

namespace taut::onnx {
namespace {

Value grid_sampler(Import& op) {
  return op.apply(
      "GridSample", op.items(),
      {{"mode", plugin_choice(op, "interpolation_mode", {"linear", "nearest", "cubic"})},
       {"padding_mode", plugin_choice(op, "padding_mode", {"zeros", "border", "reflection"})},
       {"align_corners", plugin_field<int64_t>(op, "align_corners", 0)}});
}

Value modulated_deform_conv(Import& op) {
  const auto pair = [&](const char* name, int64_t fallback) {
    return op.has_attribute_of<Shape>(name) ? op.attribute<Shape>(name)
                                            : Shape(2, op.integer(name, fallback));
  };
  // The exporter and the plugin's manual name these differently.
  const auto count = [&](const char* exported, const char* documented) {
    return plugin_field<int64_t>(op, op.has_attribute(exported) ? exported : documented, 1);
  };
  const Shape padding = pair("padding", 0);
  return op.apply("DeformConv",
                  {op.input(0, 4), op.input(3), op.input(1), op.optional_item(4), op.input(2)},
                  {{"strides", pair("stride", 1)},
                   {"pads", concatenated(padding, padding)},
                   {"dilations", pair("dilation", 1)},
                   {"group", count("groups", "group")},
                   {"offset_group", count("deform_groups", "deformable_group")}});
}

Values batched_nms(Import& op) {
  ir::Graph& graph = op.graph();
  Value given = transpose_matrices(widen(op.input(1, 3)));
  if (const auto declared = plugin_field<int64_t>(op, "num_classes", 0); declared > 0) {
    given = with_size(given, 1, declared,
                      format("num_classes is {}, but the scores have {}", declared, given.size(1)));
  }
  const Dim count = given.size(2);
  const Value all =
      with_size(op.input(0, 4), 1, count,
                format("boxes {} do not fit scores {}", op.input(0).shape(), op.input(1).shape()));
  const auto limit = [&](const char* name) {
    const auto most = plugin_field<int64_t>(op, name, 0);
    return most > 0 ? most : count;
  };

  const Value classes = iota(graph, given.size(1), 1, 3);
  const Value is_background =
      equal(classes, number(graph, plugin_field<int64_t>(op, "background_label_id", 0)));
  const Value passes =
      less(plugin_field(op, "score_threshold", 0.0), given) & logical_not(is_background);
  // One box may serve all classes.
  const Dims shape{given.size(0), all.size(2) == 1 ? 1 : given.size(1), count, all.size(3)};
  const Value boxes = widen(broadcast_to(move_axis(all, 2, 1), shape));
  op.ignore({"is_normalized"});  // the plugin measures boxes in the same way without it
  const Dim candidates = min(count, limit("topk"));
  const Value threshold = filled(graph, DataType::float32, plugin_field(op, "iou_threshold", 0.0));
  const Value survivors = surviving({min(candidates, limit("keep_topk")), candidates},
                                    Corners::of(boxes), given, {passes, threshold});

  const Detections found(given, survivors, limit("keep_topk"));
  const auto integers = [&](Value x) {
    return found.take(broadcast_to(cast(x, DataType::int32), given.shape()), -1);
  };
  Value corners = found.take(broadcast_to(boxes, concatenated(given.shape(), {shape[3]})));
  if (plugin_flag(op, "clip_boxes", true)) corners = clamp(corners, 0, 1);
  const Value rows = concat({corners, with_axis(found.take(given), 2)}, 2);
  // The index counts through the boxes class by class.
  const Value index =
      iota(graph, count) + minimum(classes, number(graph, all.size(2) - 1)) * number(graph, count);
  return {cast(rows, all.element()), integers(classes),
          plugin_flag(op, "return_index") ? integers(index) : Value()};
}

}  // namespace

Operators mmdeploy_operators() {
  return {
      {"mmdeploy.MMCVModulatedDeformConv2d", as_plugin(modulated_deform_conv)},
      {"mmdeploy.TRTBatchedNMS", as_plugin(batched_nms)},
      {"mmdeploy.grid_sampler", as_plugin(grid_sampler)},
  };
}

}  // namespace taut::onnx

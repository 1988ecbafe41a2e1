// The plugins of TensorRT that exporters write into models.
#include <cmath>
#include <limits>

#include "ir/composites/top_k.h"
#include "onnx/operators/common/plugin_fields.h"
#include "onnx/operators/common/suppression.h"

namespace taut::onnx {
namespace {

/// The boxes of the chosen anchors and classes. With input 2 they are offsets from its anchors.
Corners decode_boxes(Import& op, Value anchors, Value classes) {
  const Dims scores = op.input(1).shape();
  const auto rows_of = [&](int position) {
    const Value given = op.input(position);
    const std::string rule =
        format("boxes of shape {} do not fit scores of shape {}", given.shape(), scores);
    expect_valid(given.rank() == 3 || given.rank() == 4, "{}", rule);
    const Value all =
        with_size(given.rank() == 3 ? with_axis(given, 2) : given, 1, scores[1], rule);
    // One box may serve all classes, and one list of anchors all images.
    return widen(gather(broadcast_to(all, concatenated(scores, {all.size(3)})), 0,
                        {iota(op.graph(), scores[0], 0, 3), anchors, classes}));
  };
  const bool by_centers = plugin_choice(op, "box_coding", {"corners", "centers"}) == "centers";
  const Value boxes = rows_of(0);
  if (!op.has_input(2)) return by_centers ? Corners::from_centers(boxes) : Corners::of(boxes);

  const Value priors = rows_of(2);
  if (!by_centers) {
    return Corners::of(Corners::of(boxes).ordered().joined() +
                       Corners::of(priors).ordered().joined());
  }
  const Values offset = Corners::of(boxes).edges;
  const Values prior = Corners::of(priors).edges;
  const auto center = [&](int i) { return offset[i] * prior[i + 2] + prior[i]; };
  const auto half = [&](int i) { return prior[i + 2] * map(Function::exp, {offset[i + 2]}) / 2; };
  return {{center(0) - half(0), center(1) - half(1), center(0) + half(0), center(1) + half(1)}};
}

double logit(double probability) {
  if (probability <= 0) return -std::numeric_limits<double>::infinity();
  return std::log(probability / std::max(1 - probability, 0.0));
}

Values efficient_nms(Import& op) {
  constexpr int64_t kMostCandidates = 5000;  // as in TensorRT
  ir::Graph& graph = op.graph();
  const Value given = widen(op.input(1, 3));
  const auto rows = plugin_field<int64_t>(op, "max_output_boxes", 100);
  expect_valid(rows > 0, "max_output_boxes is {}, but must be positive", rows);
  const bool has_logits = plugin_flag(op, "score_activation");
  const double least = plugin_field(op, "score_threshold", 0.5);
  const Value background = number(graph, plugin_field<int64_t>(op, "background_class", -1));
  const auto passes = [&](Value scores, Value classes) {
    return less_equal(scalar(scores, has_logits ? logit(least) : least), scores) &
           logical_not(equal(classes, background));
  };

  // Each pair of a box and a class is a candidate, and all of an image's are one group.
  const Dims pairs{given.size(0), 1, given.size(1) * given.size(2)};
  const Dim candidates = min(pairs[2], kMostCandidates);
  const Value keys = select(passes(given, iota(graph, given.size(2))), given,
                            -std::numeric_limits<double>::infinity());
  const Value best = add_composite(ir::op::TopK{2, candidates}, {reshape(keys, pairs)})[0];
  const Value scores = take_along(reshape(given, pairs), 2, best);
  const Values place = coordinates(best, {given.size(1), given.size(2)});
  const Corners boxes = decode_boxes(op, place[0], place[1]);

  // An overlap that equals the threshold suppresses too.
  const auto threshold = static_cast<float>(plugin_field(op, "iou_threshold", 0.5));
  const float limit = std::min(std::nextafter(threshold, -1.0F), threshold - 1e-30F);
  const Value classes = cast(place[1], DataType::int32);
  const ir::op::Nms nms{rows, candidates, !plugin_flag(op, "class_agnostic")};
  Values operands{passes(scores, place[1]), filled(graph, DataType::float32, limit)};
  if (nms.has_classes) operands.push_back(classes);
  const Detections found(scores, surviving(nms, boxes.ordered(), scores, operands), rows);
  const DataType type = op.input(0).element();
  return {found.count(), cast(found.take(boxes.joined()), type),
          cast(found.take(has_logits ? map(Function::sigmoid, {scores}) : scores), type),
          found.take(classes)};
}

Value tensorrt_roi_align(Import& op) {
  Attributes attributes{
      {"coordinate_transformation_mode",
       plugin_choice(op, "coordinate_transformation_mode", {"output_half_pixel", "half_pixel"}, 1)},
      {"mode", plugin_choice(op, "mode", {"max", "avg"}, 1)},
      {"output_height", plugin_field<int64_t>(op, "output_height", 1)},
      {"output_width", plugin_field<int64_t>(op, "output_width", 1)},
      {"sampling_ratio", plugin_field<int64_t>(op, "sampling_ratio", 0)},
      {"spatial_scale", plugin_field(op, "spatial_scale", 1.0)}};
  return op.apply("RoiAlign", op.items(), std::move(attributes));
}

}  // namespace

Operators tensorrt_operators() {
  return {
      {"TRT.EfficientNMS_TRT", as_plugin(efficient_nms)},
      {"TRT.ROIAlign_TRT", as_plugin(tensorrt_roi_align)},
  };
}

}  // namespace taut::onnx

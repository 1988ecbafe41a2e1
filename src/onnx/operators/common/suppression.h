// What the operators for non-maximum suppression share. Scores are [image, group, box], and boxes
// compete only within a group.
#pragma once

#include "ir/composites/nms.h"
#include "onnx/import/import.h"

namespace taut::onnx {

struct Corners {
  Values edges;  ///< The two coordinates of one corner, and then those of the opposite one.

  /// Both take [..., 4]. The second takes the center and then the size.
  static Corners of(Value boxes);
  static Corners from_centers(Value boxes);
  /// With the low corner first.
  Corners ordered() const;
  /// As [..., 4].
  Value joined() const;
};

/// Adds an `nms` node. Its operands are as that has them, but for the scores' type.
Value surviving(ir::op::Nms nms, const Corners& boxes, Value scores, const Values& others);

/// A fixed number of rows for each image: the survivors of all its groups by score, and then
/// padding.
class Detections {
 public:
  Detections(Value scores, Value survivors, Dim rows);

  /// How many rows are not padding, as int32 [image, 1].
  Value count() const;
  /// [image, row, ...] from [image, group, box, ...].
  Value take(Value x, double padding = 0) const;

 private:
  Dim total_;      ///< Of an image's boxes in all groups.
  Value numbers_;  ///< Of each row's box among those, or the total for padding.
};

}  // namespace taut::onnx

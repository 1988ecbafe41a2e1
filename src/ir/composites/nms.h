#pragma once

#include "ir/composite.h"

namespace taut::ir::op {

/// Greedy non-maximum suppression. It takes the eligible boxes of a group from the highest score
/// down, in the order of `top_k`. A box survives unless its intersection over union with an earlier
/// survivor exceeds the threshold. One whose area is not finite counts as empty. The result is the
/// int64 positions of the first survivors, and then -1, as [images, groups, rows].
///
/// The operands are float32 boxes [images, groups or 1, boxes, 4], low corner first; float32 scores
/// [images, groups, boxes]; which boxes are eligible, as bools of that shape; and the threshold, a
/// scalar. The optional ones follow.
struct Nms {
  static constexpr std::string_view kName = "nms";
  Dim rows;
  /// How many of a group's eligible boxes it looks at.
  Dim candidates;
  /// int32 of the scores' shape. A box then only suppresses those of its own class.
  bool has_classes = false;
  /// An int64 scalar: how many of the rows may be filled.
  bool has_limit = false;
  TAUT_FIELDS(rows, candidates, has_classes, has_limit)

  Types infer(const Types& operands) const;
  Values decompose(const Values& operands) const;
};

}  // namespace taut::ir::op

#include "plan/contents.h"

namespace taut::plan {

Shape squeezed_shape(const SqueezedAxes& squeezed, const std::string& output, const Shape& shape) {
  const auto found = squeezed.find(output);
  if (found == squeezed.end()) return shape;
  Axes kept = axis_range(0, length(shape));
  std::erase_if(kept, [&](int axis) { return shape[axis] == 1 && contains(found->second, axis); });
  return permuted(shape, kept);
}

}  // namespace taut::plan

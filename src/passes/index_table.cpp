#include "passes/index_table.h"

#include <limits>

namespace taut::passes {

Axes IndexTable::long_axes() const {
  Axes axes = axis_range(0, length(shape));
  std::erase_if(axes, [&](int axis) { return shape[axis] == 1; });
  return axes;
}

std::optional<int64_t> IndexTable::slope(int axis) const {
  const int64_t step = row_major_strides(shape)[axis];
  const int64_t first = entries[step] - entries[0];
  for (int64_t i = 0; i < std::ssize(entries); ++i) {
    if (i / step % shape[axis] != 0 && entries[i] - entries[i - step] != first) return std::nullopt;
  }
  return first;
}

std::optional<IndexTable> read_index_table(const Tensor& tensor) {
  if (tensor.count() == 0 || is_float(tensor.type()) || tensor.type() == DataType::uint64)
    return std::nullopt;
  IndexTable table{tensor.shape(), to_integers(tensor)};
  const auto [low, high] = std::ranges::minmax(table.entries);
  if (low < std::numeric_limits<int32_t>::min() || high > std::numeric_limits<int32_t>::max())
    return std::nullopt;
  for (const int axis : table.long_axes()) {
    if (table.slope(axis) != 0) continue;
    const Shape strides = row_major_strides(table.shape);
    table.shape[axis] = 1;
    table.entries =
        to_integers(gather_strided(table.entries.data(), DataType::int64, table.shape, strides));
  }
  return table;
}

}  // namespace taut::passes

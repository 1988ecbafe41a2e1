#include "shape/indexing.h"

namespace taut {

Dims index_variables(const Dims& shape, int first) {
  Dims index;
  for (const Dim& extent : shape) index.push_back(Dim::index(first++, extent));
  return index;
}

Dim flatten(const Dims& index, const Dims& shape) {
  Dim position = 0;
  for (int axis = 0; axis < length(shape); ++axis) position = position * shape[axis] + index[axis];
  return recombine(position);
}

Dims unflatten(Dim position, const Dims& shape) {
  Dims index(shape.size());
  const auto outermost = std::ranges::find_if(shape, [](Dim size) { return size != 1; });
  for (int axis = length(shape) - 1; axis >= outermost - shape.begin(); --axis) {
    index[axis] = axis == outermost - shape.begin() ? position : position % shape[axis];
    position = position / shape[axis];
  }
  return index;
}

Dims reshape_index(const Dims& index, const Dims& from, const Dims& to) {
  // Runs of axes with equal products are mapped separately. That keeps expressions small, and
  // keeps indices that stray into padding from disturbing their neighbours.
  Dims result;
  int from_begin = 0;
  int to_begin = 0;
  const auto map_run = [&](int from_end, int to_end) {
    const Dim position =
        flatten(sublist(index, from_begin, from_end), sublist(from, from_begin, from_end));
    result = concatenated(result, unflatten(position, sublist(to, to_begin, to_end)));
    from_begin = from_end;
    to_begin = to_end;
  };
  for (int from_end = 1; from_end < length(from); ++from_end) {
    const Dim count = product(sublist(from, from_begin, from_end));
    Dim other = 1;
    for (int to_end = to_begin + 1; to_end < length(to); ++to_end) {
      other = other * to[to_end - 1];
      if (other == count) {
        map_run(from_end, to_end);
        break;
      }
    }
  }
  map_run(length(from), length(to));
  return result;
}

}  // namespace taut

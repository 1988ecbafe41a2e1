// Every weight passes through here when it is transposed, so the copy is tiled and threaded.
#include <cstdlib>
#include <cstring>

#include "base/parallel.h"
#include "base/tensor.h"

namespace taut {
namespace {

struct Run {
  int64_t size = 1, from = 0, to = 0;
};

/// Drops axes of size 1 and merges those that are adjacent in both arrays.
std::vector<Run> merged_runs(const Shape& shape, const Shape& from, const Shape& to) {
  std::vector<Run> runs;
  for (int axis = 0; axis < length(shape); ++axis) {
    const Run run{shape[axis], from[axis], to[axis]};
    if (run.size == 1) continue;
    if (!runs.empty() && runs.back().from == run.from * run.size &&
        runs.back().to == run.to * run.size) {
      runs.back() = {runs.back().size * run.size, run.from, run.to};
    } else {
      runs.push_back(run);
    }
  }
  return runs;
}

/// Removes the axis along which the given array is densest.
Run take_densest(std::vector<Run>& runs, int64_t Run::*stride) {
  if (runs.empty()) return {};
  const auto densest =
      std::ranges::min_element(runs, {}, [&](const Run& run) { return std::abs(run.*stride); });
  const Run run = *densest;
  runs.erase(densest);
  return run;
}

template <int kBytes>
void copy_tile(const char* from, char* to, Run rows, Run columns) {
  for (int64_t row = 0; row < rows.size; ++row) {
    const char* source = from + row * rows.from * kBytes;
    char* target = to + row * rows.to * kBytes;
    if (columns.from == 1 && columns.to == 1) {
      std::memcpy(target, source, columns.size * kBytes);
      continue;
    }
    for (int64_t i = 0; i < columns.size; ++i) {
      std::memcpy(target + i * columns.to * kBytes, source + i * columns.from * kBytes, kBytes);
    }
  }
}

}  // namespace

void copy_strided(const void* from, const Shape& from_strides, void* to, const Shape& to_strides,
                  const Shape& shape, int element_size) {
  if (contains(shape, 0)) return;
  std::vector<Run> grid = merged_runs(shape, from_strides, to_strides);
  const Run columns = take_densest(grid, &Run::to);
  const Run rows = take_densest(grid, &Run::from);
  const int64_t height = std::min<int64_t>(rows.size, 64);
  const int64_t width = std::min<int64_t>(columns.size, std::abs(columns.from) <= 1 ? 16384 : 32);
  grid.push_back({ceil_div(rows.size, height), rows.from * height, rows.to * height});
  grid.push_back({ceil_div(columns.size, width), columns.from * width, columns.to * width});
  const Shape tiles = transformed(grid, [](const Run& run) { return run.size; });
  const auto copy = element_size == 1   ? copy_tile<1>
                    : element_size == 2 ? copy_tile<2>
                    : element_size == 4 ? copy_tile<4>
                                        : copy_tile<8>;

  const int64_t grain = ceil_div(1 << 18, height * width);
  parallel_for(element_count(tiles), grain, [&](int64_t begin, int64_t end) {
    Shape tile = position_at(begin, tiles);
    for (int64_t i = begin; i < end; ++i, advance(tile, tiles)) {
      int64_t source = 0;
      int64_t target = 0;
      for (int axis = 0; axis < length(grid); ++axis) {
        source += tile[axis] * grid[axis].from;
        target += tile[axis] * grid[axis].to;
      }
      copy(static_cast<const char*>(from) + source * element_size,
           static_cast<char*>(to) + target * element_size,
           {std::min(height, rows.size - tile[tile.size() - 2] * height), rows.from, rows.to},
           {std::min(width, columns.size - tile.back() * width), columns.from, columns.to});
    }
  });
}

Tensor gather_strided(const void* data, DataType type, const Shape& shape, const Shape& strides) {
  Tensor result = uninitialized_tensor(type, shape);
  copy_strided(data, strides, result.data(), row_major_strides(shape), shape, element_bytes(type));
  return result;
}

Tensor transposed(const Tensor& tensor, const Axes& order) {
  return gather_strided(tensor.data(), tensor.type(), permuted(tensor.shape(), order),
                        permuted(row_major_strides(tensor.shape()), order));
}

}  // namespace taut

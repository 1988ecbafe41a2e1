#include "backends/cpu/run/product.h"

#include "base/element.h"
#include "base/tensor.h"

namespace taut::cpu {
namespace {

using simd::kTileRows;

/// A stretch of one panel stays in L1 while a block of rows, which stays in L2, passes over it.
constexpr int64_t kStretchFloats = 6144;
constexpr int64_t kBlockRows = int64_t{22} * kTileRows;
constexpr int64_t kLineBytes = 64;

/// Some whole runs of a row, or a part of one.
struct Stretch {
  int64_t first_tap, taps, offset, depth;
};

std::vector<Stretch> stretches_of(const Product& p) {
  const int64_t most = std::max<int64_t>(kStretchFloats / simd::panel_width(), 192);
  if (p.depth * p.taps == 0) return {{0, 0, 0, 0}};
  const int64_t taps = std::max<int64_t>(most / p.depth, 1);
  const int64_t depth = ceil_div(p.depth, ceil_div(p.depth, most));
  std::vector<Stretch> stretches;
  for (int64_t tap = 0; tap < p.taps; tap += taps) {
    for (int64_t offset = 0; offset < p.depth; offset += depth) {
      stretches.push_back(
          {tap, std::min(taps, p.taps - tap), offset, std::min(depth, p.depth - offset)});
    }
  }
  return stretches;
}

/// A stretch of a panel as floats, which last until the thread's next call.
const float* widened(const void* stretch, DataType type, int64_t count) {
  if (type == DataType::float32) return static_cast<const float*>(stretch);
  thread_local Tensor floats = uninitialized_tensor(DataType::float32, {kStretchFloats});
  if (floats.count() < count) floats = uninitialized_tensor(DataType::float32, {count});
  simd::convert_to_floats(stretch, type, floats.values<float>().data(), count);
  return floats.values<float>().data();
}

void multiply_block(const Product& p, const std::vector<Stretch>& stretches, int64_t first_row,
                    int64_t rows, int64_t first_panel, int64_t end_panel) {
  const int64_t width = simd::panel_width();
  const int64_t tiles = ceil_div(rows, kTileRows);
  const bool is_relu = p.epilogue.activation == ir::Function::relu;
  thread_local std::vector<const float*> storage;
  storage.resize(std::max<int64_t>(length(storage), tiles * p.taps * kTileRows));
  const float** const runs = storage.data();
  for (int64_t row = 0; row < rows; ++row)
    p.locate(first_row + row, runs + row / kTileRows * p.taps * kTileRows + row % kTileRows);
  const int element_size = element_bytes(p.packed_type);
  const auto address = [&](const Stretch& stretch, int64_t panel) {
    return static_cast<const char*>(p.packed) +
           ((panel * p.taps + stretch.first_tap) * p.depth + stretch.offset) * width * element_size;
  };

  for (const Stretch& stretch : stretches) {
    const bool is_first = &stretch == &stretches.front();
    const bool is_last = &stretch == &stretches.back();
    const int64_t count = stretch.taps * stretch.depth * width;
    const int64_t ahead_bytes =
        std::min(ceil_div(simd::kStepsEachPrefetch * width * element_size, tiles), kLineBytes);
    for (int64_t panel = first_panel; panel < end_panel; ++panel) {
      // The weights come from memory, so each tile fetches a share of those that are needed next.
      const char* next = panel + 1 < end_panel || is_last ? address(stretch, panel + 1)
                                                          : address(*(&stretch + 1), first_panel);
      if (is_last && panel + 1 == end_panel && p.ahead != nullptr)
        next = reinterpret_cast<const char*>(p.ahead);
      const float* const weights = widened(address(stretch, panel), p.packed_type, count);
      for (int64_t tile = 0; tile < tiles; ++tile) {
        const int64_t corner = (first_row + tile * kTileRows) * p.stride + panel * width;
        const float* start = is_first ? p.epilogue.residual : p.epilogue.result;
        simd::multiply_tile(
            {.left = runs + (tile * p.taps + stretch.first_tap) * kTileRows,
             .taps = stretch.taps,
             .offset = stretch.offset,
             .depth = stretch.depth,
             .panel = weights,
             .result = p.epilogue.result + corner,
             .start = start != nullptr ? start + corner : nullptr,
             .bias =
                 is_last && p.epilogue.bias != nullptr ? p.epilogue.bias + panel * width : nullptr,
             .stride = p.stride,
             .rows = static_cast<int>(std::min<int64_t>(kTileRows, rows - tile * kTileRows)),
             .columns = static_cast<int>(std::min(width, p.columns - panel * width)),
             .relu = is_last && is_relu,
             .ahead = next + tile * (count / width / simd::kStepsEachPrefetch) * ahead_bytes,
             .ahead_bytes = ahead_bytes});
      }
    }
  }

  const simd::Map activate = is_relu ? nullptr : p.epilogue.map();
  const int64_t columns = std::min(end_panel * width, p.columns) - first_panel * width;
  float* const block = p.epilogue.result + first_row * p.stride + first_panel * width;
  if (activate != nullptr && columns == p.stride)
    return activate(block, block, block, rows * columns);
  for (int64_t row = 0; activate != nullptr && row < rows; ++row) {
    float* const own = block + row * p.stride;
    activate(own, own, own, columns);
  }
}

/// A product as a grid of blocks of about equal size, at least `least` of them where it can be.
struct Blocks {
  int64_t top, bottom;  ///< The rows that it covers.
  int64_t tiles, panels, down, across;

  Blocks(int64_t first_row, int64_t rows, int64_t columns, int64_t least)
      : top(first_row),
        bottom(first_row + rows),
        tiles(ceil_div(rows, kTileRows)),
        panels(ceil_div(columns, simd::panel_width())),
        down(ceil_div(rows, kBlockRows)) {
    // The results of a block must stay in L2 too, from one stretch to the next.
    constexpr int64_t kBlockColumns = 256;
    across = std::min(panels, std::max(ceil_div(columns, kBlockColumns),
                                       ceil_div(least, std::max<int64_t>(down, 1))));
    down = std::min(tiles, std::max(down, ceil_div(least, std::max<int64_t>(across, 1))));
  }

  int64_t count() const { return down * across; }

  void run(const Product& p, const std::vector<Stretch>& stretches, int64_t block) const {
    const int64_t y = block / across;
    const int64_t x = block % across;
    const int64_t first_row = top + tiles * y / down * kTileRows;
    const int64_t end_row = std::min(top + tiles * (y + 1) / down * kTileRows, bottom);
    multiply_block(p, stretches, first_row, end_row - first_row, panels * x / across,
                   panels * (x + 1) / across);
  }
};

}  // namespace

int64_t packed_count(int64_t depth, int64_t columns) {
  return depth * round_up(columns, simd::panel_width());
}

void pack_panels(const float* matrix, int64_t depth, int64_t columns, int64_t depth_stride,
                 int64_t column_stride, float* packed) {
  const int64_t width = simd::panel_width();
  for (int64_t first = 0; first < columns; first += width, packed += depth * width) {
    const int64_t present = std::min(width, columns - first);
    const float* source = matrix + first * column_stride;
    if (present < width) std::fill_n(packed, depth * width, 0.0F);
    if (depth_stride == 1) {
      simd::transpose_words(source, column_stride, packed, width, present, depth);
    } else if (column_stride == 1) {
      for (int64_t k = 0; k < depth; ++k)
        std::copy_n(source + k * depth_stride, present, packed + k * width);
    } else {
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t i = 0; i < present; ++i)
          packed[k * width + i] = source[k * depth_stride + i * column_stride];
      }
    }
  }
}

runtime::Memory narrowed_panels(runtime::Memory floats, int64_t count, DataType type) {
  if (type == DataType::float32) return floats;
  runtime::Memory narrow = allocate_host(storage_bytes(type, count));
  convert(floats.get(), DataType::float32, narrow.get(), type, count);
  return narrow;
}

float* thread_scratch(int64_t count) {
  thread_local Tensor scratch = uninitialized_tensor(DataType::float32, {1});
  if (scratch.count() < count) scratch = uninitialized_tensor(DataType::float32, {count});
  return scratch.values<float>().data();
}

const float* as_floats(const void* data, DataType type, int64_t count,
                       std::vector<float>& storage) {
  if (type == DataType::float32) return static_cast<const float*>(data);
  storage.resize(count);
  simd::convert_to_floats(data, type, storage.data(), count);
  return storage.data();
}

int64_t span_of(const Shape& shape, const Shape& strides) {
  if (contains(shape, 0)) return 0;
  int64_t span = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) span += (shape[axis] - 1) * strides[axis];
  return span;
}

BoundEpilogue BoundEpilogue::of(const loop::SimpleEpilogue& epilogue, const runtime::Call& call,
                                int64_t offset, int64_t column) {
  const auto floats = [&](int buffer, int64_t from) {
    return buffer >= 0 ? static_cast<float*>(call.buffers[buffer]) + from : nullptr;
  };
  return {.result = floats(epilogue.result, offset + column),
          .bias = floats(epilogue.bias, column),
          .residual = floats(epilogue.residual, offset + column),
          .activation = epilogue.activation};
}

void multiply(const Product& product) { multiply_rows(product, 0, product.rows); }

void multiply_rows(const Product& product, int64_t first, int64_t count) {
  const Blocks blocks(first, count, product.columns, 1);
  const std::vector<Stretch> stretches = stretches_of(product);
  for (int64_t block = 0; block < blocks.count(); ++block) blocks.run(product, stretches, block);
}

void multiply_all(const LaunchSite& site, int64_t count,
                  const std::function<Product(int64_t)>& describe) {
  if (count == 0) return;
  const Product first = describe(0);
  const Blocks blocks(0, first.rows, first.columns,
                      site.threads == 1 ? 1 : ceil_div(int64_t{4} * site.threads, count));
  if (blocks.count() == 0) return;
  const std::vector<Stretch> stretches = stretches_of(first);
  const int64_t cost = first.rows * first.columns / blocks.count() * first.taps * first.depth / 32;
  run_parallel(site, count * blocks.count(), cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      blocks.run(describe(i / blocks.count()), stretches, i % blocks.count());
  });
}

}  // namespace taut::cpu

// The loops that are compiled for several instruction sets, of which the best is picked at run
// time.
#pragma once

#include <cstdint>
#include <span>

#include "ir/function.h"

namespace taut::cpu::simd {

/// `result` may be one of the operands. A function of one operand ignores `b`.
using Map = void (*)(const float* a, const float* b, float* result, std::int64_t count);

/// Null for a function that has no SIMD form.
Map find_map(ir::Function function);

/// For int32 or int64. Returns false, with nothing done, unless the function is a sum, a
/// difference, a product or an extreme.
bool apply_to_integers(ir::Function function, DataType type, const void* a, const void* b,
                       void* result, std::int64_t count);
/// values[i] = start + i * step
void count_up(std::int64_t start, std::int64_t step, std::int64_t* values, std::int64_t count);
/// totals += indices * factor
void add_multiples(const std::int64_t* indices, std::int64_t factor, std::int64_t* totals,
                   std::int64_t count);
/// Counts negative indices from the end. One out of range becomes 0, and makes the result false.
bool check_indices(const std::int64_t* given, std::int64_t extent, std::int64_t* checked,
                   std::int64_t count);

/// result = a < b ? if_true : if_false, or the same with <=.
void select_by_order(bool or_equal, const float* a, const float* b, const float* if_true,
                     const float* if_false, float* result, std::int64_t count);

/// score = score * scale + bias, or the bias alone where that is at most `hiding`.
void add_score_bias(float* scores, std::int64_t count, float scale, const float* bias,
                    std::int64_t stride, float hiding);

/// Replaces the scores by the softmax of `scale` times them. If all of those are minus infinity it
/// gives zeros, and returns false.
bool softmax_row(float* scores, std::int64_t count, float scale);

/// Repeats each of the values, which have 4 bytes, along a row. `from` may be `to` for one row.
void repeat_words(const void* from, void* to, std::int64_t rows, std::int64_t width);

/// One total for each row, which must not be empty.
using RowReduction = void (*)(const float* rows, std::int64_t count, std::int64_t width,
                              float* totals);
/// Null but for sums and extremes.
RowReduction find_row_reduction(ir::Function combiner);

/// to[column, row] = from[row, column], for elements of 4 bytes.
void transpose_words(const void* from, std::int64_t from_stride, void* to, std::int64_t to_stride,
                     std::int64_t rows, std::int64_t columns);

constexpr int kTileRows = 6;
constexpr std::int64_t kStepsEachPrefetch = 8;
/// The columns of one panel of a packed right operand.
int panel_width();

/// result = relu?(left * panel + start + bias), for up to kTileRows rows and one panel.
struct Tile {
  /// For each tap, kTileRows pointers to `depth` elements each, from `offset` on.
  const float* const* left;
  std::int64_t taps, offset, depth;
  const float* panel;  ///< [taps * depth, panel_width()], aligned.
  float* result;
  const float* start;  ///< Laid out as the result is; null for zeros.
  const float* bias;   ///< Null for none.
  std::int64_t stride;
  int rows, columns;
  bool relu;
  /// Memory to fetch into L2 meanwhile, and how many of its bytes for so many steps along K.
  const char* ahead;
  std::int64_t ahead_bytes;
};

void multiply_tile(const Tile& tile);

/// Pixels of a depthwise convolution whose windows cover the same taps. Channels are innermost.
struct DepthwiseRun {
  /// Where a tap's channels start: in the input for the first pixel, and in the weights.
  struct Tap {
    std::int64_t input, weights;
  };

  const float* input;
  const float* weights;
  std::span<const Tap> taps;
  std::int64_t pixels, channels;
  std::int64_t step;  ///< In the input, from one pixel to the next.
  float* result;
  const float* start;  ///< Laid out as the result is; null for zeros.
  const float* bias;   ///< Null for none.
};

void convolve_depthwise(const DepthwiseRun& run);

/// The points of Winograd's F(3x3, 3x3) are plus and minus these two, and infinity. They triple the
/// rounding error of a direct convolution, where the best for F(4x4, 3x3) multiply it by seven.
/// F(2x2, 3x3) has 0, plus and minus 1, and infinity.
constexpr float kNearPoint = 0.40625F, kFarPoint = 1.25F;

/// From the channels of a patch of (size + 2)^2 pixels to as many rows, `stride` apart.
void transform_patch(int size, const float* const* pixels, std::int64_t channels, float* rows,
                     std::int64_t stride);

/// From (size + 2)^2 rows, `stride` apart, back to size^2 pixels.
struct WinogradResult {
  int size;
  const float* rows;
  std::int64_t stride, channels;
  const std::int64_t* pixels;  ///< Where each starts in the result, or -1 if it lies outside.
  float* result;
  const float* start;  ///< Laid out as the result is; null for zeros.
  const float* bias;   ///< Null for none.
};

/// Returns whether all was finite before the bias and `start` were added.
bool transform_result(const WinogradResult& tile);

/// result = left * panel + start, exactly, for kTileRows rows and one panel. A word of the left
/// operand holds 2 elements of int16, or 4 bytes.
struct IntegerTile {
  int in_word;
  const void* left;  ///< [kTileRows, words]
  std::int64_t words;
  const std::int32_t* start;  ///< For each column.
  const std::int8_t* panel;   ///< [words, integer_panel_width(), in_word]
  std::int32_t* result;
  std::int64_t stride;
  int rows, columns;  ///< Those that are stored.
};

/// How the processor multiplies words of 4 bytes by signed ones.
enum class ByteProducts : std::uint8_t {
  none,
  /// Unsigned bytes. It adds each pair of products in 16 bits, so no pair of weights may sum to
  /// more than 128 in magnitude.
  pairs,
  vnni,  ///< Unsigned bytes, with no such limit.
  neon,  ///< Signed bytes, likewise.
};

int integer_panel_width();
ByteProducts byte_products();
void multiply_integer_tile(const IntegerTile& tile);

/// As `saturate` and `convert`, for the types that pass through every quantized layer.
void round_and_saturate(const float* from, void* to, DataType type, std::int64_t count);
void convert_to_floats(const void* from, DataType type, float* to, std::int64_t count);

/// result = accumulators * scales + shifts, and then plus result * factors unless those are null.
/// With `zeros`, that is rounded and they are added.
void scale_accumulators(const std::int32_t* accumulators, const float* scales, const float* shifts,
                        const float* factors, const float* zeros, float* result,
                        std::int64_t count);

/// Gives each half of the bytes a byte of its own, the low one first.
void split_bytes(const std::uint8_t* bytes, std::uint8_t* halves, std::int64_t count);
/// result = (quantized - zero) * scale, with a zero point and a scale for each block.
void dequantize_row(const void* quantized, DataType type, std::int64_t count, std::int64_t block,
                    const float* scales, const float* zeros, float* result);

// A matrix's rows are `stride` elements apart.
void matrix_times_vector(const float* matrix, std::int64_t stride, std::int64_t rows,
                         std::int64_t columns, const float* vector, float* result);
void vector_times_matrix(const float* vector, const float* matrix, std::int64_t stride,
                         std::int64_t rows, std::int64_t columns, float* result);

/// One row times weights of 4 bits, which are converted where they lie in their words. Rows must be
/// a multiple of this long, and blocks a power of two of at least 8.
constexpr std::int64_t kHalvesStep = 64;

/// Lays out the left operand in `count` * 9 / 8 floats. Returns false if it has an element that is
/// not finite, or that this would take out of range.
bool arrange_for_halves(const float* left, std::int64_t count, float* arranged);
/// It reads up to 8 elements past the ends of `scales` and `zeros`.
float inner_product_of_halves(const float* arranged, const std::uint8_t* bytes, std::int64_t count,
                              std::int64_t block, const float* scales, const float* zeros);

/// A row in 16-bit integers, in an order of its own. Its length is a multiple of kHalvesStep, and
/// its blocks are a power of two from 32 to 32,768.
struct ShortRow {
  std::int64_t length, block;
  std::int16_t* values;
  float *scales, *sums;  ///< Of each block, and 8 more.
};

/// Rows of 4-bit weights, end to end. Up to 8 elements past the floats' ends are touched too.
struct NibbleRows {
  const std::uint8_t* bytes;
  std::int64_t count;
  const float *scales, *zeros;
  std::int64_t zeros_stride;  ///< From one row to the next.
  float* scratch;             ///< As long as `scales`.
};

/// Returns false if an element is not finite, or a block's scale would be out of range.
bool round_to_shorts(const float* left, const ShortRow& row);
/// Gives one result for each row of weights.
void multiply_shorts(const ShortRow& row, const NibbleRows& weights, float* result);

}  // namespace taut::cpu::simd

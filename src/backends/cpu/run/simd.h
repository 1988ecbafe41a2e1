// The loops that are compiled for several instruction sets, of which the best is picked at run
// time.
#pragma once

#include <cstdint>

#include "ir/function.h"

namespace taut::cpu::simd {

/// `result` may be one of the operands. A function of one operand ignores `b`.
using Map = void (*)(const float* a, const float* b, float* result, std::int64_t count);

/// Null for a function that has no SIMD form.
Map find_map(ir::Function function);

/// Replaces each x by exp(x - the largest), and returns their sum: 0 if all were minus infinity.
float exponentiate_row(float* row, std::int64_t count);

constexpr int kTileRows = 6;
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
};

void multiply_tile(const Tile& tile);

}  // namespace taut::cpu::simd

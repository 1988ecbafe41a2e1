// A loop nest with its sizes bound, and all that can be decided about it ahead of a run.
//
// The interpreter works on tiles. A tile's row is a run of points along the innermost axis. Where
// that axis is short, a tile has several rows, which follow each other along the row axis.
#pragma once

#include "backends/cpu/run/formula.h"
#include "backends/cpu/run/simd.h"
#include "base/tensor.h"
#include "loop/nest.h"

namespace taut::cpu {

/// A position or a condition, as a sum of parts that are quick to compute for a whole row.
struct RowFormula {
  /// What a row's points share. If it is not separable, the whole, to compute for each point.
  Formula shared = {};
  bool is_separable = true;
  int64_t step = 0;                 ///< From one point to the next.
  std::vector<int64_t> table = {};  ///< Or what each position along the innermost axis adds.
  std::vector<std::pair<int, int64_t>> lookups = {};  ///< Instructions, and their coefficients.

  bool is_linear() const { return is_separable && table.empty() && lookups.empty(); }
};

struct Operation {
  loop::Instruction code;
  /// float32, float64, int64 or uint64; or its own type, for an integer that nothing computes with.
  DataType held_as = DataType::float32;
  bool is_vector = false;     ///< Whether it differs along a row. If not, it has a value for each.
  bool is_spread = false;     ///< If not: whether a user needs those repeated along the rows.
  bool is_invariant = false;  ///< Whether it is the same in every tile.
  RowFormula position = {};
  std::vector<RowFormula> conditions = {};
  /// If the position moves by a fixed step from row to row too, and so do any conditions.
  std::optional<int64_t> row_step = {};
  Shape condition_row_steps = {};
  simd::Map simd = nullptr;
  /// Of a reduction whose rows each lie in one tile, and so need no running totals.
  simd::RowReduction reduce_rows = nullptr;
  /// Of a comparison of floats that only selects use. They do it as they go.
  bool is_inlined = false;
  /// The store that it is computed for, if it may be written straight to where that puts it.
  int store = -1;
  Tensor identity = {};  ///< Of a reduction, as it is held.
  int slot = 0;          ///< Of a lookup's variable,
  int64_t extent = 0;    ///< and the size of its axis.

  bool has_linear_conditions() const {
    return std::ranges::all_of(conditions, &RowFormula::is_linear);
  }
};

struct TileShape {
  int64_t rows = 1, width = 1;

  int64_t count() const { return rows * width; }
};

struct BoundProgram {
  Shape extents;  ///< There is at least one axis.
  std::vector<bool> reduced;
  int row_axis = -1;  ///< -1 if each tile has one row.
  TileShape largest_tile;
  std::vector<Operation> operations;
  std::vector<loop::Phase> phases;
  int slots = 0;
  bool reduces_in_one_tile = false;

  BoundProgram(loop::Nest program, const Bindings& sizes);
  int innermost() const { return length(extents) - 1; }
  /// Whether each row of a tile is a whole reduction.
  bool reduces_each_row() const { return reduced.back() && row_axis >= 0 && !reduced[row_axis]; }
  /// Whether each column of a tile is part of one reduction.
  bool reduces_each_column() const { return !reduced.back() && row_axis >= 0 && reduced[row_axis]; }
};

}  // namespace taut::cpu

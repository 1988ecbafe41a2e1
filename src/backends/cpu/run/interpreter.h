// Runs the loop form's instructions on tiles. interpreter.cpp has those that compute, and
// accesses.cpp those that have positions or conditions.
#pragma once

#include <cstring>

#include "backends/cpu/run/bound_program.h"
#include "backends/cpu/run/cpu.h"

namespace taut::cpu {

/// One thread's registers.
class Interpreter {
 public:
  Interpreter(const BoundProgram& program, const runtime::Call& call, const LaunchSite& site);

  /// The loop variables, by axis, at the tile's first point.
  int64_t* variables() { return variables_.data(); }

  /// A reduction adds to its totals.
  void run(const std::vector<int>& instructions, TileShape shape);
  void clear_totals(int reduction, TileShape shape);
  /// For blocked summation: adds the totals to those of the earlier blocks, if there are any. The
  /// last block leaves the sum as the totals, and any other clears them.
  void end_block(int reduction, TileShape shape, bool is_first, bool is_last);
  /// Joins the totals of a reduction along the innermost axis.
  void join_totals(int reduction, TileShape shape);
  /// The same along the row axis. Each row then has the results.
  void join_columns(int reduction, TileShape shape);

 private:
  void* tile(int number) const { return runtime::offset_by(tiles_.get(), number * tile_bytes_); }
  /// For a result that is spread, or the totals of a reduction's earlier blocks.
  void* second_tile(int instruction) const {
    return tile(length(program_.operations) + instruction);
  }
  /// An operand with as many values as its user has.
  const void* operand(int instruction, const Operation& user) const;

  void execute(int instruction, TileShape shape);
  void spread(int instruction, TileShape shape);
  void apply(ir::Function function, const Operation& operand, simd::Map simd, const void* a,
             const void* b, void* result, int64_t count);
  void change_type(int instruction, int64_t count);
  void map(int instruction, TileShape shape);
  void select(int instruction, TileShape shape);
  /// Joins the rows of totals into the first.
  void join(const Operation& reduction, void* totals, TileShape shape);

  // For these, `shape` has a width of 1 unless the operation is a vector.
  void give_sizes(int instruction, TileShape shape);
  void test(int instruction, TileShape shape);
  void look_up(int instruction, TileShape shape);
  void load(int instruction, TileShape shape);
  void store(const Operation& operation, TileShape shape);
  /// Where a store puts this tile, or null unless it lies there as it does here.
  void* dense_destination(const Operation& store, TileShape shape) const;

  /// Calls `visit` with the number of each row's first point, with the variables at that point.
  template <class Visitor>
  void for_each_row(const Operation& operation, TileShape shape, const Visitor& visit);
  /// For each point of the row that starts at `first`.
  void evaluate(const RowFormula& formula, const Operation& operation, int64_t first, int64_t width,
                int64_t* values);
  /// The same for whether all the conditions hold, as 1 or 0.
  /// Of the conditions of an operation that has a row step.
  bool holds_in_whole_tile(const Operation& operation, TileShape shape) const;
  void evaluate_conditions(const Operation& operation, int64_t first, int64_t width,
                           int64_t* flags);
  /// Of a linear formula, at the row's first point.
  int64_t at_start(const RowFormula& formula) const;
  /// The part of a row in which linear conditions hold.
  std::pair<int64_t, int64_t> range_of_conditions(const Operation& operation, int64_t width) const;
  /// Returns where the row is: at `target`, or in memory if it is the tile's only one.
  void* load_row(const Operation& operation, int64_t first, TileShape shape, void* target);

  const BoundProgram& program_;
  const runtime::Call& call_;
  const LaunchSite& site_;
  std::vector<int64_t> variables_;
  int64_t tile_bytes_;
  std::shared_ptr<void> tiles_;
  void* spare_;
  int64_t *positions_, *flags_, *margins_;  ///< Of one row.
  /// Where each result is: its tile, or the memory that a load would only have copied.
  std::vector<const void*> results_;
  /// For each test: whether it is known to hold in the whole tile.
  std::vector<bool> holds_throughout_;
};

/// Calls `body` with a zero of the unsigned type that has that many bytes.
template <class Body>
void with_width(int bytes, const Body& body) {
  if (bytes == 4) return body(std::uint32_t{});
  if (bytes == 8) return body(std::uint64_t{});
  return bytes == 2 ? body(std::uint16_t{}) : body(std::uint8_t{});
}

/// A tile's bytes may have been written as any type.
template <class T>
T read_element(const void* elements, int64_t position) {
  T element;
  std::memcpy(&element, static_cast<const T*>(elements) + position, sizeof element);
  return element;
}

template <class T>
void write_element(void* elements, int64_t position, T element) {
  std::memcpy(static_cast<T*>(elements) + position, &element, sizeof element);
}

}  // namespace taut::cpu

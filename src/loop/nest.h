// The loop form: a domain, and the scalar code that runs at each of its points. Views and padding
// have dissolved into the positions of loads and stores.
#pragma once

#include "base/archive.h"
#include "ir/function.h"
#include "shape/dim.h"

namespace taut::loop {

struct Axis {
  Dim extent;
  bool reduced = false;

  TAUT_FIELDS(extent, reduced)
};

/// An instruction's result is named by its position in the code. Registers never hold shorter
/// floats than float32: those are widened by loads, and rounded by stores and casts.
struct Instruction {
  enum class Kind : std::uint8_t {
    anchor,    ///< The element that a contraction computed for this point, or with `integer` 1 its
               ///< gate.
    constant,  ///< `real` or `integer`.
    size,      ///< The value of `position`.
    test,      ///< Whether the conditions hold.
    lookup,    ///< Checks an index that is data, and gives it to the variable `position`.
    load,      ///< 0 unless the conditions hold. Its operands are the lookups that it depends on.
    map,
    cast,
    saturate,
    bitcast,  ///< From the type numbered `integer`.
    reduce,   ///< Over all the reduced axes. A mean has become a sum.
    store,    ///< Only where the conditions hold.
    check,  ///< As `op::CheckOverflow`, which allows infinity if `integer` is 1. It has no result.
  };

  Kind kind = Kind::constant;
  DataType type = DataType::float32;
  std::vector<int> operands = {};
  int buffer = -1;
  Dim position = 0;
  Dims conditions = {};  ///< Each holds where it is not negative.
  ir::Function function = ir::Function::copy;
  ir::Reduction reduction = ir::Reduction::sum;
  double real = 0;
  int64_t integer = 0;

  bool has_effect() const { return kind == Kind::store || kind == Kind::check; }
  TAUT_FIELDS(kind, type, operands, buffer, position, conditions, function, reduction, real,
              integer)
};

using Kind = Instruction::Kind;

struct Nest {
  std::vector<Axis> axes;  ///< From outermost to innermost.
  std::vector<Instruction> code;

  Dims extents() const;
  Dim variable(int axis) const { return Dim::index(axis, axes[axis].extent); }
  /// The points along the reduced axes, or along the others.
  Dim count(bool reduced) const;
  bool has(Kind kind) const { return std::ranges::count(code, kind, &Instruction::kind) > 0; }
  /// It must have one.
  const Instruction& first_store() const {
    return *std::ranges::find(code, Kind::store, &Instruction::kind);
  }
  Instruction& first_store() { return *std::ranges::find(code, Kind::store, &Instruction::kind); }
  /// The run-time sizes that it mentions.
  Dims symbols() const;

  TAUT_FIELDS(axes, code)
};

/// Lookups number their variables from here, clear of any axis.
constexpr int kFirstLookupVariable = 1000;

/// The instruction that gives `scalar`.
Instruction constant_instruction(const Tensor& scalar);

/// These return the new instruction's number.
int append(Nest& nest, Instruction instruction);
int append_map(Nest& nest, ir::Function function, const std::vector<int>& operands);

/// Applies the bindings to every position and condition.
void substitute(Nest& nest, const Bindings& bindings);
/// The same for the variables of its first axes, which become these expressions.
void substitute_axes(Nest& nest, const Dims& index);
/// Drops what no store or check needs.
void remove_dead_code(Nest& nest);
/// Orders the axes as memory is laid out, and merges those that every access treats as one.
void arrange_axes(Nest& nest);

/// Makes one axis of `inner` and the axis before it.
void merge_axes(Nest& nest, int inner);
/// Takes a reduced axis apart where a load divides it, and arranges the axes again. Exporters
/// flatten a group norm's channels and pixels into one axis, which hides their order in memory.
void unflatten_reduced_axes(Nest& nest);

/// How far a position moves when a variable goes from 0 to `distance`, near the origin.
int64_t typical_stride(Dim position, Dim variable, int64_t distance = 1);
/// The axes, with those from `first` on in the order of a position's strides, the largest first.
Axes order_by_stride(const Nest& nest, Dim position, int first = 0);

/// For each instruction: whether it is the anchor, or is computed from it.
std::vector<bool> follows_anchor(const Nest& nest);
/// For each instruction: whether its result changes along any of the axes.
std::vector<bool> varies_along(const Nest& nest, const Axes& axes);
/// The same for the reduced axes.
std::vector<bool> varies_along_rows(const Nest& nest);

/// Axis k becomes what axis `order[k]` was. One that is left out must not be mentioned anywhere.
void reorder_axes(Nest& nest, const Axes& order);

/// Reductions split the code into phases, since what uses one must wait for its loop to end.
struct Phase {
  std::vector<int> once;  ///< The same along the reduced axes, so run before the loop over them.
  std::vector<int> body;  ///< Inside that loop, with all that it needs from earlier bodies again.
};

std::vector<Phase> split_into_phases(const Nest& nest);

}  // namespace taut::loop

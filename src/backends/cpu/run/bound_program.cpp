#include "backends/cpu/run/bound_program.h"

#include "base/element.h"

namespace taut::cpu {
namespace {

using loop::Kind;

DataType register_type(DataType type) {
  return is_float(type) ? compute_type(type) : (type == DataType::uint64 ? type : DataType::int64);
}

bool is_wrapping_arithmetic(const loop::Instruction& code) {
  using enum ir::Function;
  return code.kind == Kind::map && code.type == DataType::int32 &&
         (code.function == add || code.function == subtract || code.function == multiply);
}

/// Integers that are only converted or stored need not be widened on the way. Nor need the int32
/// sums and products that correct accumulators for their zero points.
std::vector<bool> find_passing_integers(const loop::Nest& program) {
  std::vector<bool> passes = transformed(program.code, [](const loop::Instruction& code) {
    return is_wrapping_arithmetic(code) ||
           (is_integer(code.type) &&
            (code.kind == Kind::load || code.kind == Kind::saturate || code.kind == Kind::cast));
  });
  for (std::vector<bool> before; std::exchange(before, passes) != passes;) {
    for (int i = 0; i < length(program.code); ++i) {
      const loop::Instruction& code = program.code[i];
      if (code.kind == Kind::cast || code.kind == Kind::store) continue;
      if (is_wrapping_arithmetic(code)) {
        passes[i] = passes[i] && passes[code.operands[0]] && passes[code.operands[1]];
        if (passes[i]) continue;
      }
      for (const int operand : code.operands) passes[operand] = false;
    }
  }
  return passes;
}

/// A long reduced axis just outside the innermost, as in a global pool. Otherwise the nearest axis
/// that is kept or reduced as the innermost is. Failing that, rows of a reduction lie side by side.
int choose_row_axis(const BoundProgram& program) {
  constexpr int64_t kLongAxis = 32;
  if (const int next = program.innermost() - 1;
      next >= 0 && program.reduced[next] && program.extents[next] >= kLongAxis)
    return next;
  for (const bool is_reduced : {static_cast<bool>(program.reduced.back()), false}) {
    for (int axis = program.innermost() - 1; axis >= 0; --axis) {
      if (program.reduced[axis] == is_reduced && program.extents[axis] != 1) return axis;
    }
  }
  return -1;
}

void choose_tile(BoundProgram& program) {
  constexpr int64_t kTileLength = 1024;  // so that half a dozen fit the L1 cache
  const int64_t extent = std::max<int64_t>(program.extents.back(), 1);
  // In a whole row, what depends only on the innermost axis is invariant.
  program.largest_tile.width = extent <= 2 * kTileLength ? extent : kTileLength;
  if (2 * extent > kTileLength || contains(program.extents, 0)) return;
  program.row_axis = choose_row_axis(program);
  if (program.row_axis >= 0)
    program.largest_tile.rows = std::min(kTileLength / extent, program.extents[program.row_axis]);
}

std::optional<int64_t> constant_step(Dim expression, Dim variable) {
  if (variable.is_constant()) return 0;
  const std::optional<Dim> step = linear_coefficient(expression, variable);
  return step ? step->constant() : std::nullopt;
}

class Binder {
 public:
  Binder(BoundProgram& program, const Bindings& sizes)
      : program_(program), sizes_(sizes), x_(variable(program.innermost())) {}

  void add(const loop::Instruction& code, DataType held_as) {
    Operation operation{code,
                        code.kind == Kind::store ? source(code.operands[0]).held_as : held_as};
    const Dim position = code.kind == Kind::lookup ? 0 : code.position;
    find_variation(operation, concatenated(code.conditions, {position}));
    operation.position = separate(position, code);
    operation.conditions = transformed(code.conditions, [&](Dim e) { return separate(e, code); });
    const auto is_lookup = [&](int i) { return source(i).code.kind == Kind::lookup; };
    const Dim row = variable(program_.row_axis);
    for (const Dim& condition : code.conditions) {
      if (const auto step = constant_step(condition, row))
        operation.condition_row_steps.push_back(*step);
    }
    if (operation.position.is_linear() && operation.has_linear_conditions() &&
        operation.condition_row_steps.size() == code.conditions.size() &&
        std::ranges::none_of(code.operands, is_lookup))
      operation.row_step = constant_step(position, row);

    if (code.kind == Kind::lookup) {
      operation.slot = slot_of_(code.position.atom()->a.offset());
      operation.extent = evaluate(code.position.atom()->b, sizes_);
      program_.slots = std::max(program_.slots, operation.slot + 1);
    }
    if (code.kind == Kind::reduce)
      operation.identity = identity(code.reduction, code.type).cast(operation.held_as);
    if (code.type == DataType::float32 && (code.kind == Kind::map || code.kind == Kind::reduce)) {
      operation.simd =
          simd::find_map(code.kind == Kind::map ? code.function : combiner(code.reduction));
    }
    if (code.kind == Kind::reduce && operation.simd != nullptr && program_.reduces_in_one_tile &&
        program_.reduced.back() && (program_.reduces_each_row() || program_.row_axis < 0))
      operation.reduce_rows = simd::find_row_reduction(combiner(code.reduction));
    if (operation.is_vector || code.kind == Kind::reduce) spread_operands(code);
    program_.operations.push_back(std::move(operation));
  }

 private:
  Operation& source(int instruction) const { return program_.operations[instruction]; }
  Dim variable(int axis) const { return axis < 0 ? 0 : Dim::index(axis, program_.extents[axis]); }
  bool moves(Dim expression) const { return !x_.is_constant() && depends_on(expression, x_); }

  void find_variation(Operation& operation, const Dims& expressions) const {
    const loop::Instruction& code = operation.code;
    operation.is_vector =
        code.kind == Kind::reduce
            ? !program_.reduced.back()
            : std::ranges::any_of(expressions, [&](Dim e) { return moves(e); }) ||
                  std::ranges::any_of(code.operands, [&](int i) { return source(i).is_vector; });
    const Dims unchanging =
        program_.largest_tile.width == program_.extents.back() ? Dims{x_} : Dims{};
    // Along an empty axis a position may look constant, and yet there is nothing to read.
    operation.is_invariant =
        code.kind != Kind::reduce && code.kind != Kind::store && !contains(program_.extents, 0) &&
        std::ranges::all_of(expressions, [&](Dim e) { return depends_only_on(e, unchanging); }) &&
        std::ranges::all_of(code.operands, [&](int i) { return source(i).is_invariant; });
  }

  void spread_operands(const loop::Instruction& code) const {
    for (int position = 0; const int operand : code.operands) {
      // A condition that a row shares picks one of two rows.
      const bool picks =
          position++ == 0 && code.kind == Kind::map && code.function == ir::Function::select;
      Operation& read = source(operand);
      if (!read.is_vector && !picks && read.code.kind != Kind::lookup) read.is_spread = true;
    }
  }

  RowFormula separate(Dim whole, const loop::Instruction& code) const {
    constexpr int64_t kLongestTable = 1 << 16;
    const auto inseparable = [&] { return RowFormula{{whole, slot_of_}, false}; };
    RowFormula parts;
    Dim rest = whole;
    for (const int operand : code.operands) {
      if (source(operand).code.kind != Kind::lookup || !source(operand).is_vector) continue;
      const Dim looked_up = substitute(source(operand).code.position, sizes_);
      const auto coefficient = constant_step(rest, looked_up);
      if (!coefficient) return inseparable();
      rest = rest - looked_up * *coefficient;
      if (*coefficient != 0) parts.lookups.emplace_back(operand, *coefficient);
    }
    if (const auto step = constant_step(rest, x_)) {
      parts.step = *step;
      parts.shared = {rest - x_ * *step, slot_of_};
      return parts;
    }
    Dim along = 0;
    for (const Term& term : rest.terms()) {
      if (moves(to_dim(term))) along = along + to_dim(term);
    }
    if (!depends_only_on(along, {x_}) || moves(rest - along) ||
        program_.extents.back() > kLongestTable)
      return inseparable();
    const Formula entry(along, [](int64_t) { return 0; });
    for (int64_t x = 0; x < program_.extents.back(); ++x) parts.table.push_back(entry(&x));
    parts.shared = {rest - along, slot_of_};
    return parts;
  }

  BoundProgram& program_;
  const Bindings& sizes_;
  Dim x_;
  Formula::SlotOf slot_of_ = [axes = length(program_.extents)](int64_t number) {
    return static_cast<int>(
        number < loop::kFirstLookupVariable ? number : number - loop::kFirstLookupVariable + axes);
  };
};

bool covers_reduced_axes(const BoundProgram& program) {
  for (int axis = 0; axis <= program.innermost(); ++axis) {
    const int64_t covered = axis == program.innermost() ? program.largest_tile.width
                            : axis == program.row_axis  ? program.largest_tile.rows
                                                        : 1;
    if (program.reduced[axis] && program.extents[axis] != covered) return false;
  }
  return true;
}

/// For each instruction, those that take it as an operand.
std::vector<std::vector<int>> find_users(const BoundProgram& program) {
  std::vector<std::vector<int>> users(program.operations.size());
  for (int i = 0; i < length(program.operations); ++i) {
    for (const int operand : program.operations[i].code.operands) users[operand].push_back(i);
  }
  return users;
}

/// Finds the results that need no tile of their own.
void skip_tiles(BoundProgram& program) {
  using enum ir::Function;
  const auto users = find_users(program);
  const auto at = [&](int i) -> const Operation& { return program.operations[i]; };
  for (int i = 0; i < length(program.operations); ++i) {
    Operation& operation = program.operations[i];
    const loop::Instruction& code = operation.code;
    if (code.kind != Kind::map || !operation.is_vector || operation.is_invariant) continue;
    const auto selects_floats = [&](int user) {
      return at(user).code.kind == Kind::map && at(user).code.function == select &&
             at(user).held_as == DataType::float32;
    };
    operation.is_inlined = (code.function == less || code.function == less_equal) &&
                           at(code.operands[0]).held_as == DataType::float32 &&
                           std::ranges::all_of(users[i], selects_floats);
    // Nothing is read between the two, so the store may as well come early.
    if (operation.simd != nullptr && users[i] == std::vector{i + 1} &&
        at(i + 1).code.kind == Kind::store && at(i + 1).code.type == DataType::float32 &&
        at(i + 1).row_step)
      operation.store = i + 1;
  }
}

/// With one tile to reduce, what an earlier phase has computed is still there.
void drop_repeated_work(std::vector<loop::Phase>& phases) {
  std::vector<int> done;
  for (loop::Phase& phase : phases) {
    std::erase_if(phase.body, [&](int i) { return contains(done, i); });
    done = concatenated(done, phase.body);
  }
}

}  // namespace

BoundProgram::BoundProgram(loop::Nest program, const Bindings& sizes)
    : phases(split_into_phases(program)) {
  if (program.axes.empty()) program.axes.push_back({1});
  substitute(program, sizes);
  extents = evaluate(program.extents(), sizes);
  reduced = transformed(program.axes, [](const loop::Axis& axis) { return axis.reduced; });
  slots = length(extents);
  choose_tile(*this);
  reduces_in_one_tile = covers_reduced_axes(*this);
  if (reduces_in_one_tile) drop_repeated_work(phases);
  const std::vector<bool> passes = find_passing_integers(program);
  Binder binder(*this, sizes);
  for (const loop::Instruction& code : program.code)
    binder.add(code, passes[operations.size()] ? code.type : register_type(code.type));
  skip_tiles(*this);
}

}  // namespace taut::cpu

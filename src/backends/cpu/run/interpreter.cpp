#include "backends/cpu/run/interpreter.h"

#include <cmath>
#include <limits>

namespace taut::cpu {
namespace {

using ir::Function;
using loop::Kind;
using runtime::offset_by;

/// Repeats each of `shape.rows` values along a row.
void repeat_along_rows(const void* from, void* to, TileShape shape, int bytes) {
  if (bytes == 4) return simd::repeat_words(from, to, shape.rows, shape.width);
  with_width(bytes, [=]<class T>(T) {
    for (int64_t row = 0; row < shape.rows; ++row) {
      const T element = read_element<T>(from, row);
      for (int64_t i = 0; i < shape.width; ++i) write_element(to, row * shape.width + i, element);
    }
  });
}

/// A select with no branch.
void blend(const int64_t* conditions, const void* if_true, const void* if_false, void* result,
           int64_t count, int bytes) {
  with_width(bytes, [=]<class T>(T) {
    for (int64_t i = 0; i < count; ++i) {
      const T mask = static_cast<T>(-static_cast<int64_t>(conditions[i] != 0));
      write_element<T>(
          result, i, (read_element<T>(if_true, i) & mask) | (read_element<T>(if_false, i) & ~mask));
    }
  });
}

template <class Held, class Wide, class Result>
void apply_scalar(Wide (*function)(Wide, Wide), const void* a, const void* b, Result* result,
                  int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    result[i] = static_cast<Result>(
        function(static_cast<const Held*>(a)[i], static_cast<const Held*>(b)[i]));
}

template <class Held>
void apply_real(const ir::FunctionRow& function, const void* a, const void* b, void* result,
                int64_t count) {
  if (function.gives_bool)
    return apply_scalar<Held>(function.real, a, b, static_cast<int64_t*>(result), count);
  apply_scalar<Held>(function.real, a, b, static_cast<Held*>(result), count);
}

template <class Body>
void compare_each(const void* a, const void* b, void* result, int64_t count, const Body& body) {
  for (int64_t i = 0; i < count; ++i) {
    write_element(result, i,
                  static_cast<int64_t>(body(read_element<float>(a, i), read_element<float>(b, i))));
  }
}

/// False for any function but the orderings, which masks spend their time in.
bool compare_floats(Function function, const void* a, const void* b, void* result, int64_t count) {
  if (function == Function::less) compare_each(a, b, result, count, std::less());
  if (function == Function::less_equal) compare_each(a, b, result, count, std::less_equal());
  return function == Function::less || function == Function::less_equal;
}

bool overflows_half(const float* values, int64_t count) {
  constexpr float kLeastOverflow = 65520;
  int found = 0;
  for (int64_t i = 0; i < count; ++i) {  // with no branch, so that it is vectorised
    const float magnitude = std::abs(values[i]);
    found |= static_cast<int>(magnitude >= kLeastOverflow) &
             static_cast<int>(magnitude <= std::numeric_limits<float>::max());
  }
  return found != 0;
}

}  // namespace

Interpreter::Interpreter(const BoundProgram& program, const runtime::Call& call,
                         const LaunchSite& site)
    : program_(program),
      call_(call),
      site_(site),
      variables_(program.slots),
      // The extra line keeps the tiles in different sets of the cache.
      tile_bytes_(round_up(program.largest_tile.count() * 8, 64) + 64),
      tiles_(allocate_host((2 * length(program.operations) + 4) * tile_bytes_)),
      spare_(tile(2 * length(program.operations))),
      positions_(static_cast<int64_t*>(offset_by(spare_, tile_bytes_))),
      flags_(static_cast<int64_t*>(offset_by(spare_, 2 * tile_bytes_))),
      margins_(static_cast<int64_t*>(offset_by(spare_, 3 * tile_bytes_))),
      holds_throughout_(program.operations.size()) {
  for (int i = 0; i < length(program.operations); ++i) results_.push_back(tile(i));
  for (int i = 0; i < length(program.operations); ++i) {
    if (program.operations[i].is_invariant) execute(i, program.largest_tile);
  }
}

void Interpreter::run(const std::vector<int>& instructions, TileShape shape) {
  for (const int instruction : instructions) {
    const Operation& operation = program_.operations[instruction];
    if (!operation.is_invariant && !operation.is_inlined) execute(instruction, shape);
  }
}

const void* Interpreter::operand(int instruction, const Operation& user) const {
  const bool needs_rows = user.is_vector || user.code.kind == Kind::reduce;
  return needs_rows && !program_.operations[instruction].is_vector ? second_tile(instruction)
                                                                   : results_[instruction];
}

void Interpreter::spread(int instruction, TileShape shape) {
  const Operation& operation = program_.operations[instruction];
  if (!operation.is_spread) return;
  repeat_along_rows(results_[instruction], second_tile(instruction), shape,
                    element_bytes(operation.held_as));
}

void Interpreter::execute(int instruction, TileShape shape) {
  const Operation& operation = program_.operations[instruction];
  const loop::Instruction& code = operation.code;
  const TileShape own{shape.rows, operation.is_vector ? shape.width : 1};
  void* const result = tile(instruction);
  switch (code.kind) {
    case Kind::constant:
      if (is_float(code.type)) convert(&code.real, DataType::float64, spare_, code.type, 1);
      if (!is_float(code.type)) write_element(spare_, 0, code.integer);
      repeat_along_rows(spare_, result, {1, own.rows}, element_bytes(operation.held_as));
      break;
    case Kind::size:
      give_sizes(instruction, own);
      break;
    case Kind::test:
      test(instruction, own);
      break;
    case Kind::lookup:
      look_up(instruction, own);
      break;
    case Kind::load:
      load(instruction, own);
      break;
    case Kind::map:
      map(instruction, own);
      break;
    case Kind::cast:
    case Kind::saturate:
    case Kind::bitcast:
      change_type(instruction, own.count());
      break;
    case Kind::reduce:
      if (operation.reduce_rows == nullptr) {
        return apply(combiner(code.reduction), operation, operation.simd, result,
                     operand(code.operands[0], operation), result, shape.count());
      }
      operation.reduce_rows(static_cast<const float*>(operand(code.operands[0], operation)),
                            shape.rows, shape.width, static_cast<float*>(result));
      break;
    case Kind::store:
      return store(operation, own);
    case Kind::check:
      if (overflows_half(static_cast<const float*>(results_[code.operands[0]]), own.count()))
        site_.report(-call_.tag);
      return;
    case Kind::anchor:
      fail(ErrorCode::invalid_plan, "a loop has no contraction to read");
  }
  spread(instruction, shape);
}

void Interpreter::change_type(int instruction, int64_t count) {
  const Operation& operation = program_.operations[instruction];
  const loop::Instruction& code = operation.code;
  const void* source = results_[code.operands[0]];
  const DataType held_as = program_.operations[code.operands[0]].held_as;
  void* const target = code.type == operation.held_as ? tile(instruction) : spare_;
  if (code.kind == Kind::saturate) {
    simd::round_and_saturate(static_cast<const float*>(source), target, code.type, count);
  } else if (code.kind == Kind::cast && code.type == DataType::float32) {
    simd::convert_to_floats(source, held_as, static_cast<float*>(target), count);
  } else {
    convert(source, held_as, target,
            code.kind == Kind::cast ? code.type : static_cast<DataType>(code.integer), count);
  }
  if (target == spare_) convert(spare_, code.type, tile(instruction), operation.held_as, count);
}

void Interpreter::apply(Function function, const Operation& operand, simd::Map simd, const void* a,
                        const void* b, void* result, int64_t count) {
  if (simd != nullptr)
    return simd(static_cast<const float*>(a), static_cast<const float*>(b),
                static_cast<float*>(result), count);
  const ir::FunctionRow& meaning = row(function);
  if (operand.held_as == DataType::float32) {
    if (!compare_floats(function, a, b, result, count))
      apply_real<float>(meaning, a, b, result, count);
    return;
  }
  if (operand.held_as == DataType::float64) return apply_real<double>(meaning, a, b, result, count);
  if (operand.held_as == DataType::uint64)
    return apply_scalar<std::uint64_t>(meaning.natural, a, b, static_cast<std::uint64_t*>(result),
                                       count);
  // Only what has a SIMD form is held as int32.
  if (!simd::apply_to_integers(function, operand.held_as, a, b, result, count))
    apply_scalar<int64_t>(meaning.integer, a, b, static_cast<int64_t*>(result), count);
  if (operand.code.type == operand.held_as) return;
  convert(result, DataType::int64, spare_, operand.code.type,
          count);  // wraps as the narrow type would
  convert(spare_, operand.code.type, result, DataType::int64, count);
}

void Interpreter::map(int instruction, TileShape shape) {
  const Operation& operation = program_.operations[instruction];
  const std::vector<int>& x = operation.code.operands;
  if (operation.code.function == Function::select) return select(instruction, shape);
  void* result = operation.store < 0
                     ? nullptr
                     : dense_destination(program_.operations[operation.store], shape);
  if (result == nullptr) result = tile(instruction);
  results_[instruction] = result;
  apply(operation.code.function, program_.operations[x[0]], operation.simd,
        operand(x.front(), operation), operand(x.back(), operation), result, shape.count());
}

void Interpreter::select(int instruction, TileShape shape) {
  const Operation& operation = program_.operations[instruction];
  const std::vector<int>& x = operation.code.operands;
  const void* if_true = operand(x[1], operation);
  const void* if_false = operand(x[2], operation);
  const auto* conditions = static_cast<const int64_t*>(results_[x[0]]);
  const int bytes = element_bytes(operation.held_as);
  void* const result = tile(instruction);
  results_[instruction] = result;
  if (holds_throughout_[x[0]]) {
    results_[instruction] = if_true;
    return;
  }
  if (const Operation& test = program_.operations[x[0]]; test.is_inlined) {
    const auto floats = [](const void* values) { return static_cast<const float*>(values); };
    return simd::select_by_order(test.code.function == Function::less_equal,
                                 floats(operand(test.code.operands[0], test)),
                                 floats(operand(test.code.operands[1], test)), floats(if_true),
                                 floats(if_false), static_cast<float*>(result), shape.count());
  }
  if (program_.operations[x[0]].is_vector || shape.width == 1)
    return blend(conditions, if_true, if_false, result, shape.count(), bytes);
  const auto chosen = [&](int64_t row) { return conditions[row] != 0 ? if_true : if_false; };
  if (std::equal(conditions + 1, conditions + shape.rows, conditions)) {
    results_[instruction] = chosen(0);
    return;
  }
  const int64_t row_bytes = shape.width * bytes;
  for (int64_t row = 0; row < shape.rows; ++row) {
    std::memcpy(offset_by(result, row * row_bytes),
                static_cast<const char*>(chosen(row)) + row * row_bytes, row_bytes);
  }
}

void Interpreter::clear_totals(int reduction, TileShape shape) {
  const Operation& operation = program_.operations[reduction];
  repeat_along_rows(operation.identity.data(), tile(reduction), {1, shape.count()},
                    element_bytes(operation.held_as));
}

void Interpreter::end_block(int reduction, TileShape shape, bool is_first, bool is_last) {
  const Operation& operation = program_.operations[reduction];
  if (!is_first) {
    apply(combiner(operation.code.reduction), operation, operation.simd, tile(reduction),
          second_tile(reduction), tile(reduction), shape.count());
  }
  if (is_last) return;
  std::memcpy(second_tile(reduction), tile(reduction),
              shape.count() * element_bytes(operation.held_as));
  clear_totals(reduction, shape);
}

void Interpreter::join(const Operation& reduction, void* totals, TileShape shape) {
  const Function function = combiner(reduction.code.reduction);
  const simd::RowReduction reduce_rows =
      reduction.simd != nullptr && shape.width == 1 ? simd::find_row_reduction(function) : nullptr;
  auto* const floats = static_cast<float*>(totals);
  if (reduce_rows != nullptr) return reduce_rows(floats, 1, shape.rows, floats);
  const int64_t row_bytes = shape.width * element_bytes(reduction.held_as);
  for (int64_t rows = shape.rows; rows > 1; rows -= rows / 2) {
    const void* upper = offset_by(totals, (rows - rows / 2) * row_bytes);
    apply(function, reduction, reduction.simd, totals, upper, totals, rows / 2 * shape.width);
  }
}

void Interpreter::join_totals(int reduction, TileShape shape) {
  const Operation& operation = program_.operations[reduction];
  const int bytes = element_bytes(operation.held_as);
  void* const totals = tile(reduction);
  if (program_.reduces_each_row()) {
    for (int64_t row = 0; row < shape.rows; ++row) {
      void* const own = offset_by(totals, row * shape.width * bytes);
      join(operation, own, {shape.width, 1});
      with_width(bytes, [=]<class T>(T) { write_element(totals, row, read_element<T>(own, 0)); });
    }
  } else {
    join(operation, totals, {shape.count(), 1});
    repeat_along_rows(totals, totals, {1, shape.rows}, bytes);
  }
  spread(reduction, shape);
}

void Interpreter::join_columns(int reduction, TileShape shape) {
  const Operation& operation = program_.operations[reduction];
  const int64_t row_bytes = shape.width * element_bytes(operation.held_as);
  void* const totals = tile(reduction);
  join(operation, totals, shape);
  for (int64_t row = 1; row < shape.rows; ++row)
    std::memcpy(offset_by(totals, row * row_bytes), totals, row_bytes);
}

}  // namespace taut::cpu

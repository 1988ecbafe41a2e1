// The interpreter's instructions that have positions or conditions.
#include "backends/cpu/run/interpreter.h"
#include "shape/intern.h"

namespace taut::cpu {
namespace {

using runtime::offset_by;

/// In elements.
struct TileSteps {
  int64_t row, point;
};

void copy_tile(const void* from, TileSteps read, void* to, TileSteps written, TileShape shape,
               int bytes) {
  constexpr int64_t kShortestMemcpy = 8;
  if (read.point == 1 && written.point == 1 && shape.width >= kShortestMemcpy) {
    for (int64_t row = 0; row < shape.rows; ++row) {
      std::memcpy(offset_by(to, row * written.row * bytes),
                  static_cast<const char*>(from) + row * read.row * bytes, shape.width * bytes);
    }
    return;
  }
  if (bytes == 4 && read.point == 0 && read.row == 1 && written.point == 1 &&
      written.row == shape.width)
    return simd::repeat_words(from, to, shape.rows, shape.width);
  if (bytes == 4 && read.row == 1 && written.point == 1 && shape.rows >= 4)
    return simd::transpose_words(from, read.point, to, written.row, shape.width, shape.rows);
  if (bytes == 4 && read.point == 1 && written.row == 1 && shape.rows >= 4)
    return simd::transpose_words(from, read.row, to, written.point, shape.rows, shape.width);
  if (shape.rows > shape.width) {  // the longer loop goes inside
    std::swap(shape.rows, shape.width);
    std::swap(read.row, read.point);
    std::swap(written.row, written.point);
  }
  with_width(bytes, [=]<class T>(T) {
    for (int64_t row = 0; row < shape.rows; ++row) {
      for (int64_t i = 0; i < shape.width; ++i) {
        write_element(to, row * written.row + i * written.point,
                      read_element<T>(from, row * read.row + i * read.point));
      }
    }
  });
}

bool is_dense(TileSteps steps, TileShape shape) {
  return (shape.width == 1 || steps.point == 1) && (shape.rows == 1 || steps.row == shape.width);
}

}  // namespace

template <class Visitor>
void Interpreter::for_each_row(const Operation& operation, TileShape shape, const Visitor& visit) {
  const int64_t top = shape.rows > 1 ? variables_[program_.row_axis] : 0;
  for (int64_t row = 0; row < shape.rows; ++row) {
    if (row > 0) variables_[program_.row_axis] = top + row;
    for (const int operand : operation.code.operands) {
      const Operation& source = program_.operations[operand];
      if (source.code.kind == loop::Kind::lookup && !source.is_vector)
        variables_[source.slot] = read_element<int64_t>(results_[operand], row);
    }
    visit(row * shape.width);
  }
  if (shape.rows > 1) variables_[program_.row_axis] = top;
}

int64_t Interpreter::at_start(const RowFormula& formula) const {
  return formula.shared(variables_.data()) + formula.step * variables_[program_.innermost()];
}

void Interpreter::evaluate(const RowFormula& formula, const Operation& operation, int64_t first,
                           int64_t width, int64_t* values) {
  int64_t& x = variables_[program_.innermost()];
  const auto varies_along_row = [&](int operand) {
    const Operation& source = program_.operations[operand];
    return source.code.kind == loop::Kind::lookup && source.is_vector;
  };
  if (!formula.is_separable) {
    constexpr int64_t kShortestSweep = 8;
    if (width >= kShortestSweep && formula.shared.can_sweep() &&
        std::ranges::none_of(operation.code.operands, varies_along_row))
      return formula.shared.sweep(variables(), program_.innermost(), std::span(values, width));
    for (int64_t i = 0; i < width; ++i, ++x) {
      for (const int operand : operation.code.operands) {
        if (varies_along_row(operand))
          variables_[program_.operations[operand].slot] =
              read_element<int64_t>(results_[operand], first + i);
      }
      values[i] = formula.shared(variables());
    }
    x -= width;
    return;
  }
  const int64_t start = at_start(formula);
  const int64_t step = formula.step;
  if (formula.table.empty()) {
    width == 1 ? void(*values = start) : simd::count_up(start, step, values, width);
  } else {
    const int64_t* table = formula.table.data() + x;
    for (int64_t i = 0; i < width; ++i) values[i] = start + table[i];
  }
  for (const auto [lookup, coefficient] : formula.lookups) {
    const int64_t* indices = static_cast<const int64_t*>(results_[lookup]) + first;
    simd::add_multiples(indices, coefficient, values, width);
  }
}

std::pair<int64_t, int64_t> Interpreter::range_of_conditions(const Operation& operation,
                                                             int64_t width) const {
  int64_t begin = 0;
  int64_t end = width;
  for (const RowFormula& condition : operation.conditions) {
    const int64_t margin = at_start(condition);
    if (condition.step > 0) begin = std::max(begin, -floor_quotient(margin, condition.step));
    if (condition.step < 0) end = std::min(end, floor_quotient(margin, -condition.step) + 1);
    if (condition.step == 0 && margin < 0) end = 0;
  }
  return begin < end ? std::pair(begin, end) : std::pair<int64_t, int64_t>();
}

bool Interpreter::holds_in_whole_tile(const Operation& operation, TileShape shape) const {
  for (int i = 0; i < length(operation.conditions); ++i) {
    const RowFormula& condition = operation.conditions[i];
    const int64_t across = condition.step * (shape.width - 1);
    const int64_t down = operation.condition_row_steps[i] * (shape.rows - 1);
    if (at_start(condition) + std::min<int64_t>(across, 0) + std::min<int64_t>(down, 0) < 0)
      return false;
  }
  return true;
}

void Interpreter::evaluate_conditions(const Operation& operation, int64_t first, int64_t width,
                                      int64_t* flags) {
  if (operation.has_linear_conditions()) {
    const auto [begin, end] = range_of_conditions(operation, width);
    std::fill(flags, flags + begin, 0);
    std::fill(flags + begin, flags + end, 1);
    std::fill(flags + end, flags + width, 0);
    return;
  }
  std::fill_n(flags, width, 1);
  int64_t* const margins = margins_;
  for (const RowFormula& condition : operation.conditions) {
    evaluate(condition, operation, first, width, margins);
    for (int64_t i = 0; i < width; ++i) flags[i] &= static_cast<int64_t>(margins[i] >= 0);
  }
}

void Interpreter::give_sizes(int instruction, TileShape shape) {
  const Operation& operation = program_.operations[instruction];
  for_each_row(operation, shape, [&](int64_t first) {
    evaluate(operation.position, operation, first, shape.width,
             static_cast<int64_t*>(tile(instruction)) + first);
  });
}

void Interpreter::test(int instruction, TileShape shape) {
  const Operation& operation = program_.operations[instruction];
  auto* const flags = static_cast<int64_t*>(tile(instruction));
  if (operation.row_step && shape.count() > 0 && holds_in_whole_tile(operation, shape)) {
    holds_throughout_[instruction] = true;
    return void(std::fill_n(flags, shape.count(), 1));
  }
  bool holds =
      shape.count() > 0 && operation.has_linear_conditions();  // so along one range of a row
  for_each_row(operation, shape, [&](int64_t first) {
    evaluate_conditions(operation, first, shape.width, flags + first);
    holds = holds && flags[first] != 0 && flags[first + shape.width - 1] != 0;
  });
  holds_throughout_[instruction] = holds;
}

void Interpreter::look_up(int instruction, TileShape shape) {
  const Operation& operation = program_.operations[instruction];
  const auto* given = static_cast<const int64_t*>(operand(operation.code.operands[0], operation));
  auto* checked = static_cast<int64_t*>(tile(instruction));
  const int64_t extent = operation.extent;
  if (simd::check_indices(given, extent, checked, shape.count())) return;
  const auto is_valid = [=](int64_t index) { return index >= -extent && index < extent; };
  for_each_row(operation, shape, [&](int64_t first) {
    evaluate_conditions(operation, first, shape.width, flags_);
    for (int64_t i = 0; i < shape.width; ++i) {
      if (flags_[i] != 0 && !is_valid(given[first + i])) site_.report(call_.tag);
    }
  });
}

void* Interpreter::load_row(const Operation& operation, int64_t first, TileShape shape,
                            void* target) {
  const int64_t width = shape.width;
  const int bytes = element_bytes(operation.code.type);
  void* const memory = call_.buffers[operation.code.buffer];
  if (operation.position.is_linear() && operation.has_linear_conditions()) {
    const auto [begin, end] = range_of_conditions(operation, width);
    if (end - begin < width) std::memset(target, 0, width * bytes);
    if (begin == end) return target;  // the tensor may be empty, and have no address
    const int64_t step = operation.position.step;
    void* const source = offset_by(memory, (at_start(operation.position) + begin * step) * bytes);
    if (shape.rows == 1 && step == 1 && end - begin == width) return source;
    copy_tile(source, {0, step}, offset_by(target, begin * bytes), {0, 1}, {1, end - begin}, bytes);
    return target;
  }
  evaluate(operation.position, operation, first, width, positions_);
  const bool is_conditional = !operation.conditions.empty();
  if (is_conditional) evaluate_conditions(operation, first, width, flags_);
  with_width(bytes, [=, positions = positions_, flags = flags_]<class T>(T zero) {
    for (int64_t i = 0; i < width; ++i) {
      write_element(
          target, i,
          !is_conditional || flags[i] != 0 ? read_element<T>(memory, positions[i]) : zero);
    }
  });
  return target;
}

void Interpreter::load(int instruction, TileShape shape) {
  const Operation& operation = program_.operations[instruction];
  const DataType type = operation.code.type;
  const int bytes = element_bytes(type);
  void* loaded = type == operation.held_as ? tile(instruction) : spare_;
  if (operation.row_step && holds_in_whole_tile(operation, shape)) {
    const TileSteps steps{*operation.row_step, operation.position.step};
    void* const first =
        offset_by(call_.buffers[operation.code.buffer], at_start(operation.position) * bytes);
    if (is_dense(steps, shape)) {
      loaded = first;
    } else {
      copy_tile(first, steps, loaded, {shape.width, 1}, shape, bytes);
    }
  } else {
    void* const rows = loaded;
    for_each_row(operation, shape, [&](int64_t first) {
      void* const own = load_row(operation, first, shape, offset_by(rows, first * bytes));
      if (first == 0) loaded = own;
    });
  }
  results_[instruction] = type == operation.held_as ? loaded : tile(instruction);
  if (type != operation.held_as)
    convert(loaded, type, tile(instruction), operation.held_as, shape.count());
}

void* Interpreter::dense_destination(const Operation& store, TileShape shape) const {
  if (!is_dense({*store.row_step, store.position.step}, shape)) return nullptr;
  return static_cast<float*>(call_.buffers[store.code.buffer]) + at_start(store.position);
}

void Interpreter::store(const Operation& operation, TileShape shape) {
  const DataType type = operation.code.type;
  const int bytes = element_bytes(type);
  void* const memory = call_.buffers[operation.code.buffer];
  const void* values = operand(operation.code.operands[0], operation);
  if (type != operation.held_as) {
    convert(values, operation.held_as, spare_, type, shape.count());
    values = spare_;
  }
  if (operation.row_step) {
    const TileSteps steps{*operation.row_step, operation.position.step};
    void* const first = offset_by(memory, at_start(operation.position) * bytes);
    if (!is_dense(steps, shape))
      return copy_tile(values, {shape.width, 1}, first, steps, shape, bytes);
    if (first != values) std::memmove(first, values, shape.count() * bytes);
    return;
  }
  for_each_row(operation, shape, [&](int64_t first) {
    if (operation.position.is_linear()) {
      return copy_tile(static_cast<const char*>(values) + first * bytes, {0, 1},
                       offset_by(memory, at_start(operation.position) * bytes),
                       {0, operation.position.step}, {1, shape.width}, bytes);
    }
    evaluate(operation.position, operation, first, shape.width, positions_);
    with_width(bytes, [=, positions = positions_]<class T>(T) {
      for (int64_t i = 0; i < shape.width; ++i)
        write_element(memory, positions[i], read_element<T>(values, first + i));
    });
  });
}

}  // namespace taut::cpu

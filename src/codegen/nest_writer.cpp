#include "codegen/nest_writer.h"

#include <cmath>

#include "base/tensor.h"
#include "shape/intern.h"

namespace taut::codegen {

using ir::Function;
using loop::Instruction;
using loop::Kind;

NestWriter::NestWriter(const Dims& domain) {
  nest_.axes = transformed(domain, [](Dim extent) { return loop::Axis{extent}; });
}

loop::Nest NestWriter::take() {
  remove_dead_code(nest_);
  return std::move(nest_);
}

int NestWriter::emit(Instruction instruction) {
  const auto [known, is_new] = emitted_.emplace(to_key(instruction), length(nest_.code));
  if (is_new) nest_.code.push_back(std::move(instruction));
  return known->second;
}

int NestWriter::constant(const Tensor& scalar) { return emit(loop::constant_instruction(scalar)); }

int NestWriter::size(Dim value) {
  return emit({.kind = Kind::size,
               .type = DataType::int64,
               .operands = lookups_in({value}),
               .position = value});
}

int NestWriter::map(Function function, const std::vector<int>& operands) {
  if (function == Function::copy) return operands[0];
  if (function == Function::divide && allows_reciprocals_) {
    if (const auto factor = reciprocal(operands[1]))
      return map(Function::multiply, {operands[0], *factor});
  }
  const DataType type =
      row(function).gives_bool ? DataType::boolean : register_type(operands.back());
  return emit({.kind = Kind::map, .type = type, .operands = operands, .function = function});
}

int NestWriter::cast(int operand, DataType type) {
  const bool changes_nothing =
      type == register_type(operand) || (is_short_float(type) && nest_.code[operand].type == type);
  return changes_nothing ? operand : emit({Kind::cast, type, {operand}});
}

int NestWriter::choose(const Element& outer, const Element& inner, int inside, int outside) {
  const Dims added = sublist(inner.conditions, length(outer.conditions), length(inner.conditions));
  const Instruction& other = nest_.code[outside];
  const bool load_gives_it =
      nest_.code[inside].kind == Kind::load && nest_.code[inside].conditions == inner.conditions &&
      other.kind == Kind::constant && other.real == 0 && !std::signbit(other.real);
  if (added.empty() || load_gives_it) return inside;
  const int test = emit({.kind = Kind::test,
                         .type = DataType::boolean,
                         .operands = lookups_in(added),
                         .conditions = added});
  return map(Function::select, {test, inside, outside});
}

Dim NestWriter::look_up(int position, Dim extent, const Element& element) {
  const Dim variable =
      make_atom(Atom::Kind::index, loop::kFirstLookupVariable + length(lookups_), extent);
  const std::vector<int> operands = concatenated({position}, lookups_in(element.conditions));
  lookups_.emplace_back(
      variable, emit({Kind::lookup, DataType::int64, operands, -1, variable, element.conditions}));
  return variable;
}

DataType NestWriter::register_type(int instruction) const {
  return compute_type(nest_.code[instruction].type);
}

int NestWriter::before_rounding(int instruction, DataType type) const {
  const Instruction& own = nest_.code[instruction];
  const bool rounds = own.kind == Kind::cast && own.type == type && is_short_float(type) &&
                      register_type(own.operands[0]) == DataType::float32;
  return rounds ? own.operands[0] : instruction;
}

std::vector<int> NestWriter::lookups_in(const Dims& expressions) const {
  std::vector<int> found;
  for (const auto& [variable, instruction] : lookups_) {
    const Dim sought = variable;
    if (std::ranges::any_of(expressions,
                            [&](Dim expression) { return depends_on(expression, sought); }))
      found.push_back(instruction);
  }
  return found;
}

std::optional<int> NestWriter::reciprocal(int instruction) {
  const Instruction& divisor = nest_.code[instruction];
  if (divisor.kind != Kind::constant || divisor.type != DataType::float32) return std::nullopt;
  const float inverse = 1 / static_cast<float>(divisor.real);
  if (!std::isnormal(inverse)) return std::nullopt;
  return constant(scalar_tensor(DataType::float32, inverse));
}

}  // namespace taut::codegen

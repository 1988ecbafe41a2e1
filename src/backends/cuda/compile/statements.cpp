#include "backends/cuda/compile/statements.h"

namespace taut::cuda {

using loop::Instruction;
using loop::Kind;

int lanes_dividing(Dim extent, int most) {
  while (most > 1 && !always_divisible(extent, most)) most /= 2;
  return most;
}

int stored_value(const loop::Nest& nest, const Instruction& store) {
  const Instruction& value = nest.code[store.operands[0]];
  return value.kind == Kind::saturate ? value.operands[0] : store.operands[0];
}

namespace {

/// A check that need not tell infinities apart looks at the bits that are stored anyway.
bool is_checked_by(const Instruction& store, const Instruction& check) {
  return store.kind == Kind::store && store.type == DataType::float16 &&
         check.kind == Kind::check && check.integer == 0 && check.operands == store.operands;
}

}  // namespace

bool is_checked(const loop::Nest& nest, const Instruction& store) {
  return std::ranges::any_of(nest.code,
                             [&](const Instruction& check) { return is_checked_by(store, check); });
}

std::string literal(const Instruction& constant) {
  if (constant.type == DataType::float32) return float_literal(static_cast<float>(constant.real));
  if (constant.type == DataType::float64)
    return format("__longlong_as_double({:#x}ULL)", std::bit_cast<std::uint64_t>(constant.real));
  return format("{}({:#x}ULL)", short_name(constant.type),
                static_cast<std::uint64_t>(constant.integer));
}

Statements::Statements(KernelSource& source, const loop::Nest& nest, const Options& options)
    : source_(source), nest_(nest), options_(options), lane_(lane_variable(options.lanes)) {
  source.name(lane_, "lane");
  for (const Instruction& instruction : nest.code) {
    const bool varies =
        (instruction.kind == Kind::anchor && options.lanes > 1) ||
        depends_on(instruction.position, lane_) ||
        std::ranges::any_of(instruction.conditions,
                            [&](Dim c) { return depends_on(without_lane(c), lane_); }) ||
        std::ranges::any_of(instruction.operands, [&](int operand) { return is_vector(operand); });
    is_vector_.push_back(varies && !(instruction.kind == Kind::reduce && options.reduces_lanes));
    names_.push_back(format("v{}", names_.size()));
  }
}

/// A condition that changes only at multiples of the lanes has the sign of its quotient by them.
Dim Statements::without_lane(Dim condition) const {
  if (!depends_on(condition, lane_)) return condition;
  const Dim coarse = condition / options_.lanes;
  return depends_on(coarse, lane_) ? condition : coarse;
}

std::string Statements::lane_of(int instruction) const {
  return names_[instruction] + (is_vector(instruction) ? "[lane]" : "");
}

std::string Statements::per_lane(const std::string& value) const {
  return format("each<{}>([&](int lane) {{ return {}; }})", options_.lanes, value);
}

std::string Statements::conditions_of(const Instruction& instruction) {
  if (instruction.conditions.empty()) return "true";
  return join(transformed(instruction.conditions,
                          [&](Dim c) { return source_.expression(without_lane(c)) + " >= 0"; }),
              " && ");
}

bool Statements::has_vector_lookup(const Instruction& instruction) const {
  return instruction.kind == Kind::load &&
         std::ranges::any_of(instruction.operands, [&](int operand) { return is_vector(operand); });
}

std::optional<Pieces> Statements::shuffled_pieces(const Instruction& instruction) const {
  if (has_vector_lookup(instruction)) return std::nullopt;
  return find_pieces(instruction, lane_, options_.lanes);
}

std::optional<int> Statements::contiguous_piece(const Instruction& instruction) const {
  if (linear_coefficient(instruction.position, lane_) != Dim(1) || has_vector_lookup(instruction) ||
      std::ranges::any_of(instruction.conditions,
                          [&](Dim c) { return depends_on(without_lane(c), lane_); })) {
    return std::nullopt;
  }
  return lanes_dividing(instruction.position - lane_,
                        std::min(options_.lanes, kWidestAccess / element_bytes(instruction.type)));
}

std::string Statements::load(const Instruction& instruction, bool is_vector) {
  const std::string buffer = source_.input(instruction.buffer, instruction.type);
  const bool is_weight = options_.movable_weights && source_.is_weight(instruction.buffer);
  const bool is_delayed = !is_weight && !options_.movable_after.empty();
  const std::string base = is_delayed ? buffer + " + " + options_.movable_after : buffer;
  const auto call = [&](int count, int aligned, Dim position, const Instruction& guarded) {
    return format("load<{}, {}, {}>({} + {}, {})", count, aligned, is_weight || is_delayed, base,
                  source_.expression(position), conditions_of(guarded));
  };
  if (const auto piece = is_vector ? contiguous_piece(instruction) : std::nullopt)
    return call(options_.lanes, *piece, instruction.position - lane_, instruction);
  if (const auto pieces = is_vector ? shuffled_pieces(instruction) : std::nullopt) {
    const auto calls = transformed(pieces->starts, [&](const Instruction& start) {
      return call(pieces->width, pieces->width, start.position, start);
    });
    return format("pick_lanes<{}>(join_lanes({}))", join(pieces->places, ", "), join(calls, ", "));
  }
  const std::string element = call(1, 1, instruction.position, instruction) + "[0]";
  return is_vector ? per_lane(element) : element;
}

std::string Statements::store(const Instruction& instruction, bool is_vector,
                              const std::string& guard) {
  const auto branch = [](const std::string& condition) {
    return condition.empty() ? "" : format("if ({}) ", condition);
  };
  const std::string buffer = source_.output(instruction.buffer, instruction.type);
  const std::string value = lane_of(stored_value(nest_, instruction));
  const auto statement = [&](const std::string& stored) {
    return is_checked(nest_, instruction) ? format("overflow.add_rounded({});", stored)
                                          : stored + ";";
  };
  if (const auto piece = is_vector ? contiguous_piece(instruction) : std::nullopt) {
    const std::string start =
        format("store<{}>({} + {}, {}", *piece, buffer,
               source_.expression(instruction.position - lane_), per_lane(value));
    std::string condition = guard;
    if (!instruction.conditions.empty())
      condition += (guard.empty() ? "" : " && ") + conditions_of(instruction);
    return options_.predicates_stores && !condition.empty()
               ? statement(format("{}, {})", start, condition))
               : branch(condition) + statement(start + ")");
  }
  if (const auto pieces = is_vector ? shuffled_pieces(instruction) : std::nullopt) {
    std::string block = format("{{ const auto values = {};", per_lane(value));
    for (int place = 0; const Instruction& start : pieces->starts) {
      std::vector<std::ptrdiff_t> lanes;
      while (length(lanes) < pieces->width)
        lanes.push_back(std::ranges::find(pieces->places, place++) - pieces->places.begin());
      block += " " + (start.conditions.empty() ? "" : branch(conditions_of(start))) +
               statement(format("store<{}>({} + {}, pick_lanes<{}>(values))", pieces->width, buffer,
                                source_.expression(start.position), join(lanes, ", ")));
    }
    return branch(guard) + block + " }";
  }
  std::string assignment =
      format("{}[{}] = narrow<{}>({})", buffer, source_.expression(instruction.position),
             short_name(instruction.type), value);
  if (!instruction.conditions.empty())
    assignment = format("{} ? ({}) : {}{{}}", conditions_of(instruction), assignment,
                        short_name(instruction.type));
  return branch(guard) + statement(is_vector ? per_lane(assignment) : assignment);
}

std::string Statements::check(const Instruction& instruction, bool is_vector) const {
  std::string value = lane_of(instruction.operands[0]);
  if (instruction.integer == 0) value = format("narrow<f16>({})", value);
  return format("overflow.{}(each<{}>([&](int lane) {{ return {}; }}));",
                instruction.integer == 0 ? "add_rounded" : "add", is_vector ? options_.lanes : 1,
                value);
}

std::string Statements::value_of(int number) {
  const Instruction& instruction = nest_.code[number];
  const auto operands = [&] {
    return join(transformed(instruction.operands, [&](int operand) { return lane_of(operand); }),
                ", ");
  };
  switch (instruction.kind) {
    case Kind::anchor:
      return format("accumulators[{}{}]", options_.lanes > 1 ? "lane + " : "",
                    instruction.integer * options_.lanes);
    case Kind::constant:
      return literal(instruction);
    case Kind::size:
      return instruction.position.is_constant()
                 ? format("i64({})", instruction.position)
                 : format("i64({})", source_.expression(instruction.position));
    case Kind::test:
      return conditions_of(instruction);
    case Kind::lookup: {
      const std::string size = source_.expression(instruction.position.atom()->b);
      const Instruction& index = nest_.code[instruction.operands[0]];
      const bool widens =
          index.kind == Kind::cast && nest_.code[index.operands[0]].type == DataType::int32;
      return format("{}_check({}, {}, {})", names_[number],
                    lane_of((widens ? index : instruction).operands[0]), size,
                    conditions_of(instruction));
    }
    case Kind::map:
      return format("fn::{}({})", instruction.function, operands());
    case Kind::cast:
      return format("fn::cast<{}>({})", short_name(instruction.type), operands());
    case Kind::saturate:
      return format("narrow<{}>({})", short_name(instruction.type), operands());
    case Kind::bitcast:
      return format("fn::bitcast<{}, {}>({})", short_name(instruction.type),
                    short_name(static_cast<DataType>(instruction.integer)), operands());
    default:
      fail(ErrorCode::internal, "internal error: the instruction is not an expression");
  }
}

void Statements::print(int instruction, const std::string& guard) {
  const Instruction& code = nest_.code[instruction];
  for (const int operand : code.operands) {
    if (nest_.code[operand].kind == Kind::lookup)
      source_.name(nest_.code[operand].position, lane_of(operand));
  }
  if (code.kind == Kind::store) {
    source_.line("  {}", store(code, is_vector(instruction), guard));
  } else if (code.kind == Kind::check) {
    const auto covers = [&](const Instruction& store) { return is_checked_by(store, code); };
    if (std::ranges::none_of(nest_.code, covers))
      source_.line("  {}", check(code, is_vector(instruction)));
  } else if (code.kind == Kind::load) {
    source_.line("  const auto {} = {};", names_[instruction], load(code, is_vector(instruction)));
  } else {
    if (code.kind == Kind::lookup)
      source_.line("  IndexCheck {}_check{{fault}};", names_[instruction]);
    const std::string value = value_of(instruction);
    source_.line("  const auto {} = {};", names_[instruction],
                 is_vector(instruction) ? per_lane(value) : value);
  }
}

void Statements::print_all() {
  // Stores come last, or the compiler could not move a load above one.
  for (const bool stores : {false, true}) {
    for (int i = 0; i < length(nest_.code); ++i) {
      if ((nest_.code[i].kind == Kind::store) == stores) print(i);
    }
  }
}

}  // namespace taut::cuda

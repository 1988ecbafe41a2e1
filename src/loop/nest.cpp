#include "loop/nest.h"

#include <cstdlib>

#include "base/tensor.h"

namespace taut::loop {
namespace {

/// All the expressions of an instruction.
Dims expressions(const Instruction& instruction) {
  return concatenated(instruction.conditions, {instruction.position});
}

/// The access whose order in memory the loops should follow: the one that spans the most elements.
Dim leading_position(const Nest& nest) {
  const Kind kind = nest.has(Kind::reduce) || !nest.has(Kind::store) ? Kind::load : Kind::store;
  Dim best = 0;
  double widest = 0;
  for (const Instruction& instruction : nest.code) {
    Dims variables;
    collect_variables(instruction.position, variables);
    double span = 1;
    for (const Dim& variable : variables)
      span *= static_cast<double>(optimum(variable.atom()->b) + 1);  // a symbol's is 0
    if (instruction.kind != kind || span <= widest) continue;
    best = instruction.position;
    widest = span;
  }
  return best;
}

/// How far `position` moves when it first does, which under a division takes several steps.
int64_t first_move(Dim position, Dim variable, Dim extent) {
  if (!depends_on(position, variable)) return kUnbounded;
  int64_t moved = typical_stride(position, variable);
  for (int64_t distance = 2; moved == 0 && distance / 2 < optimum(extent); distance *= 2)
    moved = typical_stride(position, variable, distance);
  return moved;
}

/// The variable of the axis that `inner` and the one before it make together.
Dim joint_variable(const Nest& nest, int inner) {
  return Dim::index(inner - 1, nest.axes[inner - 1].extent * nest.axes[inner].extent);
}

Bindings in_terms_of_joint(const Nest& nest, int inner) {
  const Dim joint = joint_variable(nest, inner);
  const Dim extent = nest.axes[inner].extent;
  return {{nest.variable(inner - 1), joint / extent}, {nest.variable(inner), joint % extent}};
}

/// Whether no expression tells `inner` from the axis before it.
bool can_merge(const Nest& nest, int inner) {
  if (nest.axes[inner - 1].reduced != nest.axes[inner].reduced) return false;
  const Dim joint = joint_variable(nest, inner);
  const Bindings bindings = in_terms_of_joint(nest, inner);
  for (const Instruction& instruction : nest.code) {
    for (const Dim& expression : expressions(instruction)) {
      if (!linear_coefficient(substitute(expression, bindings), joint)) return false;
    }
  }
  return true;
}

/// A size by which `position` divides `variable`, and which goes evenly into `extent`.
std::optional<Dim> find_even_divisor(Dim position, Dim variable, Dim extent) {
  for (const Term& term : position.terms()) {
    for (const Atom* atom : term.factors) {
      if (atom->kind != Atom::Kind::quotient && atom->kind != Atom::Kind::remainder) continue;
      if (linear_coefficient(atom->a, variable) == Dim(1) && atom->b != extent &&
          always_divisible(extent, atom->b))
        return atom->b;
      if (auto inner = find_even_divisor(atom->a, variable, extent)) return inner;
    }
  }
  return std::nullopt;
}

/// Adds a last axis, if a load divides the variable of `axis`.
bool unflatten_axis(Nest& nest, int axis) {
  const Dim variable = nest.variable(axis);
  const Dim extent = nest.axes[axis].extent;
  for (const Instruction& load : nest.code) {
    if (load.kind != Kind::load) continue;
    const std::optional<Dim> divisor = find_even_divisor(load.position, variable, extent);
    if (!divisor) continue;
    nest.axes[axis].extent = extent / *divisor;
    nest.axes.push_back({*divisor, true});
    substitute(nest,
               {{variable, nest.variable(axis) * *divisor + nest.variable(length(nest.axes) - 1)}});
    return true;
  }
  return false;
}

}  // namespace

Dims Nest::extents() const {
  return transformed(axes, [](const Axis& axis) { return axis.extent; });
}

Dim Nest::count(bool reduced) const {
  return product(transformed(
      axes, [&](const Axis& axis) { return axis.reduced == reduced ? axis.extent : 1; }));
}

Dims Nest::symbols() const {
  Dims found;
  for (const Dim& extent : extents()) collect_variables(extent, found);
  for (const Instruction& instruction : code) {
    for (const Dim& expression : expressions(instruction)) collect_variables(expression, found);
    if (instruction.kind == Kind::lookup) collect_variables(instruction.position.atom()->b, found);
  }
  std::erase_if(found, [](Dim variable) { return variable.atom()->kind != Atom::Kind::symbol; });
  return found;
}

Instruction constant_instruction(const Tensor& scalar) {
  return {.kind = Kind::constant,
          .type = compute_type(scalar.type()),
          .real = real_at(scalar, 0),
          .integer = integer_at(scalar, 0)};
}

int append(Nest& nest, Instruction instruction) {
  nest.code.push_back(std::move(instruction));
  return length(nest.code) - 1;
}

int append_map(Nest& nest, ir::Function function, const std::vector<int>& operands) {
  const DataType type = compute_type(nest.code[operands.back()].type);
  return append(nest,
                {.kind = Kind::map, .type = type, .operands = operands, .function = function});
}

void substitute(Nest& nest, const Bindings& bindings) {
  for (Instruction& instruction : nest.code) {
    if (instruction.kind != Kind::lookup)
      instruction.position = substitute(instruction.position, bindings);
    for (Dim& condition : instruction.conditions) condition = substitute(condition, bindings);
  }
}

void substitute_axes(Nest& nest, const Dims& index) {
  substitute(nest, transformed(axis_range(0, length(index)), [&](int axis) {
               return std::pair(nest.variable(axis), index[axis]);
             }));
}

void remove_dead_code(Nest& nest) {
  std::vector<bool> live(nest.code.size());
  for (int i = length(nest.code) - 1; i >= 0; --i) {
    live[i] = live[i] || nest.code[i].has_effect();
    for (const int operand : nest.code[i].operands) live[operand] = live[operand] || live[i];
  }
  std::vector<int> moved_to(nest.code.size());
  std::vector<Instruction> code;
  for (int i = 0; i < length(nest.code); ++i) {
    if (!live[i]) continue;
    moved_to[i] = length(code);
    for (int& operand : code.emplace_back(std::move(nest.code[i])).operands)
      operand = moved_to[operand];
  }
  nest.code = std::move(code);
}

void reorder_axes(Nest& nest, const Axes& order) {
  Bindings renamed;
  for (int i = 0; i < length(order); ++i) {
    renamed.emplace_back(nest.variable(order[i]), Dim::index(i, nest.axes[order[i]].extent));
  }
  nest.axes = permuted(nest.axes, order);
  substitute(nest, renamed);
}

void arrange_axes(Nest& nest) {
  Axes order = axis_range(0, length(nest.axes));
  std::erase_if(order, [&](int axis) { return nest.axes[axis].extent == 1; });
  const Dim leader = leading_position(nest);
  std::ranges::stable_sort(order, std::greater<>(), [&](int axis) {
    return first_move(leader, nest.variable(axis), nest.axes[axis].extent);
  });
  reorder_axes(nest, order);
  for (int inner = length(nest.axes) - 1; inner > 0; --inner) {
    if (can_merge(nest, inner)) merge_axes(nest, inner);
  }
}

void merge_axes(Nest& nest, int inner) {
  substitute(nest, in_terms_of_joint(nest, inner));
  nest.axes[inner - 1].extent = nest.axes[inner - 1].extent * nest.axes[inner].extent;
  Axes rest = axis_range(0, length(nest.axes));
  rest.erase(rest.begin() + inner);
  reorder_axes(nest, rest);
}

void unflatten_reduced_axes(Nest& nest) {
  constexpr int kMostNewAxes = 4;
  const int before = length(nest.axes);
  for (int axis = 0; axis < length(nest.axes) && length(nest.axes) < before + kMostNewAxes;) {
    if (!nest.axes[axis].reduced || !unflatten_axis(nest, axis)) ++axis;
  }
  if (length(nest.axes) > before) arrange_axes(nest);
}

int64_t typical_stride(Dim position, Dim variable, int64_t distance) {
  return std::abs(optimum(substitute(position, {{variable, distance}})) - optimum(position));
}

Axes order_by_stride(const Nest& nest, Dim position, int first) {
  Axes order = axis_range(0, length(nest.axes));
  std::ranges::stable_sort(order.begin() + first, order.end(), std::greater<>(), [&](int axis) {
    return nest.axes[axis].extent == 1 ? kUnbounded : typical_stride(position, nest.variable(axis));
  });
  return order;
}

std::vector<bool> follows_anchor(const Nest& nest) {
  std::vector<bool> follows;
  for (const Instruction& code : nest.code) {
    follows.push_back(
        code.kind == Kind::anchor ||
        std::ranges::any_of(code.operands, [&](int x) -> bool { return follows[x]; }));
  }
  return follows;
}

std::vector<bool> varies_along(const Nest& nest, const Axes& axes) {
  const bool are_reduced = std::ranges::all_of(axes, [&](int x) { return nest.axes[x].reduced; });
  std::vector<bool> varies;
  for (const Instruction& instruction : nest.code) {
    bool moves =
        std::ranges::any_of(instruction.operands, [&](int x) -> bool { return varies[x]; });
    for (const int axis : axes) {
      for (const Dim& expression : expressions(instruction))
        moves = moves || depends_on(expression, nest.variable(axis));
    }
    varies.push_back(moves && !(are_reduced && instruction.kind == Kind::reduce));
  }
  return varies;
}

std::vector<bool> varies_along_rows(const Nest& nest) {
  Axes reduced = axis_range(0, length(nest.axes));
  std::erase_if(reduced, [&](int axis) { return !nest.axes[axis].reduced; });
  return varies_along(nest, reduced);
}

std::vector<Phase> split_into_phases(const Nest& nest) {
  const int count = length(nest.code);
  const std::vector<bool> varies = varies_along_rows(nest);
  std::vector<int> ready_in(count, 0);
  std::vector<Phase> phases(1);
  for (int i = 0; i < count; ++i) {
    const Instruction& instruction = nest.code[i];
    for (const int operand : instruction.operands)
      ready_in[i] = std::max(ready_in[i], ready_in[operand]);
    const int phase = ready_in[i];
    if (instruction.kind == Kind::reduce) {
      phases[phase].body.push_back(i);
      phases.resize(std::max(length(phases), ++ready_in[i] + 1));
    } else if (!varies[i]) {
      phases[phase].once.push_back(i);
    } else if (instruction.has_effect()) {
      phases[phase].body.push_back(i);
    }
  }
  for (Phase& phase : phases) {
    for (std::size_t next = 0; next < phase.body.size(); ++next) {
      for (const int operand : nest.code[phase.body[next]].operands) {
        if (varies[operand]) find_or_add(phase.body, operand);
      }
    }
    std::ranges::sort(phase.body);
  }
  return phases;
}

}  // namespace taut::loop

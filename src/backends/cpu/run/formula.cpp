#include "backends/cpu/run/formula.h"

#include <array>

#include "backends/cpu/run/simd.h"
#include "shape/intern.h"
#include "shape/table.h"

namespace taut::cpu {
namespace {

int64_t operate(Atom::Kind kind, int64_t a, int64_t b) {
  // clang-format off
  switch (kind) {
    case Atom::Kind::quotient: return floor_quotient(a, b);
    case Atom::Kind::remainder: return floor_remainder(a, b);
    case Atom::Kind::min: return std::min(a, b);
    case Atom::Kind::max: return std::max(a, b);
    case Atom::Kind::group: return a;
    default: return a == 1 ? b : a;
  }
  // clang-format on
}

}  // namespace

Formula::Formula(Dim value, const SlotOf& slot_of) {
  Numbers numbers;
  for_each_long_atom(
      value, [&](const Atom* atom) { return !atom->is_variable() && !numbers.contains(atom); },
      [&](const Atom* atom) {
        shared_.push_back(operation(atom, slot_of, numbers));
        numbers[atom] = length(shared_) - 1;
      });
  read(value, slot_of, numbers);
}

Formula::Factor Formula::operation(const Atom* atom, const SlotOf& slot_of, const Numbers& shared) {
  Factor factor{atom->kind, 0, std::vector<Formula>(2)};
  factor.operands[0].read(atom->a, slot_of, shared);
  factor.operands[1].read(atom->b, slot_of, shared);
  return factor;
}

void Formula::read(const Dim& value, const SlotOf& slot_of, const Numbers& shared) {
  offset_ = value.offset();
  for (const Term& term : value.terms()) {
    auto factors = transformed(term.factors, [&](const Atom* atom) {
      if (atom->is_variable()) return Factor{atom->kind, slot_of(atom->a.offset()), {}};
      return is_long(atom) ? Factor{atom->kind, shared.at(atom), {}}
                           : operation(atom, slot_of, shared);
    });
    if (factors.size() == 1 && term.factors[0]->is_variable()) {
      linear_.emplace_back(factors[0].slot, term.coefficient);
    } else {
      others_.emplace_back(term.coefficient, std::move(factors));
    }
  }
}

int64_t Formula::Factor::operator()(const int64_t* variables, const int64_t* shared) const {
  if (operands.empty()) return kind == Atom::Kind::index ? variables[slot] : shared[slot];
  return operate(kind, operands[0].sum(variables, shared), operands[1].sum(variables, shared));
}

int64_t Formula::other_terms(const int64_t* variables, const int64_t* shared) const {
  int64_t total = 0;
  for (const auto& [coefficient, factors] : others_) {
    int64_t term = coefficient;
    for (const Factor& factor : factors) term *= factor(variables, shared);
    total += term;
  }
  return total;
}

int64_t Formula::with_shared(const int64_t* variables) const {
  thread_local std::vector<int64_t> values;
  values.resize(shared_.size());
  for (int i = 0; i < length(shared_); ++i) values[i] = shared_[i](variables, values.data());
  return sum(variables, values.data());
}

bool Formula::Factor::mentions(int variable) const {
  if (operands.empty()) return slot == variable;
  return operands[0].mentions(variable) || operands[1].mentions(variable);
}

bool Formula::mentions(int slot) const {
  for (const auto& [coefficient, factors] : others_) {
    if (std::ranges::any_of(factors, [&](const Factor& x) { return x.mentions(slot); }))
      return true;
  }
  return std::ranges::any_of(linear_, [&](const auto& term) { return term.first == slot; });
}

void Formula::Factor::sweep(const int64_t* variables, int variable, int64_t* values,
                            int64_t count) const {
  if (!mentions(variable)) return simd::count_up((*this)(variables, nullptr), 0, values, count);
  if (operands.empty()) return simd::count_up(variables[slot], 1, values, count);
  std::array<int64_t, kLongestSweep> second;
  operands[0].sweep_in_vectors(variables, variable, values, count);
  operands[1].sweep_in_vectors(variables, variable, second.data(), count);
  if (kind == Atom::Kind::min || kind == Atom::Kind::max) {
    simd::apply_to_integers(kind == Atom::Kind::min ? ir::Function::min : ir::Function::max,
                            DataType::int64, values, second.data(), values, count);
    return;
  }
  for (int64_t i = 0; i < count; ++i) values[i] = operate(kind, values[i], second[i]);
}

void Formula::sweep_in_vectors(const int64_t* variables, int slot, int64_t* values,
                               int64_t count) const {
  int64_t start = offset_;
  int64_t step = 0;
  for (const auto& [own, coefficient] : linear_) {
    start += coefficient * variables[own];
    if (own == slot) step += coefficient;
  }
  simd::count_up(start, step, values, count);
  std::array<int64_t, kLongestSweep> term;
  std::array<int64_t, kLongestSweep> factor;
  for (const auto& [coefficient, factors] : others_) {
    factors[0].sweep(variables, slot, term.data(), count);
    for (const Factor& other : std::span(factors).subspan(1)) {
      other.sweep(variables, slot, factor.data(), count);
      simd::apply_to_integers(ir::Function::multiply, DataType::int64, term.data(), factor.data(),
                              term.data(), count);
    }
    simd::add_multiples(term.data(), coefficient, values, count);
  }
}

void Formula::sweep(int64_t* variables, int slot, std::span<int64_t> values) const {
  const int64_t first = variables[slot];
  const int64_t count = std::ssize(values);
  for (int64_t i = 0; i < count; i += kLongestSweep) {
    variables[slot] = first + i;
    sweep_in_vectors(variables, slot, &values[i], std::min(kLongestSweep, count - i));
  }
  variables[slot] = first;
}

}  // namespace taut::cpu

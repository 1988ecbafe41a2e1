// Walks over expressions: variables, substitution and evaluation.
#include "base/error.h"
#include "shape/dim.h"
#include "shape/intern.h"

namespace taut {
namespace {

const Dim* find_binding(const Atom* atom, const Bindings& bindings) {
  for (const auto& [variable, value] : bindings) {
    if (variable.atom() == atom) return &value;
  }
  return nullptr;
}

template <class Lookup>
int64_t evaluate_with(Dim value, const Lookup& lookup) {
  int64_t total = value.offset();
  for (const Term& term : value.terms()) {
    int64_t part = term.coefficient;
    for (const Atom* factor : term.factors) {
      const int64_t number = factor->is_variable()
                                 ? lookup(factor)
                                 : apply_operation(factor->kind, evaluate_with(factor->a, lookup),
                                                   evaluate_with(factor->b, lookup))
                                       .offset();
      part = checked_product(part, number);
    }
    total = checked_sum(total, part);
  }
  return total;
}

Dim substitute(const Atom* atom, const Bindings& bindings) {
  if (const Dim* bound = atom->is_variable() ? find_binding(atom, bindings) : nullptr)
    return *bound;
  if (atom->kind == Atom::Kind::symbol) return to_dim(atom);
  const Dim a = substitute(atom->a, bindings);
  const Dim b = substitute(atom->b, bindings);
  return a == atom->a && b == atom->b ? to_dim(atom) : apply_operation(atom->kind, a, b);
}

}  // namespace

void collect_variables(Dim value, Dims& found) {
  for (const Term& term : value.terms()) {
    for (const Atom* factor : term.factors) {
      if (factor->is_variable()) {
        find_or_add(found, to_dim(factor));
      } else {
        collect_variables(factor->a, found);
        collect_variables(factor->b, found);
      }
    }
  }
}

bool depends_on(Dim value, Dim variable) {
  const Atom* sought = variable.atom();
  for (const Term& term : value.terms()) {
    for (const Atom* factor : term.factors) {
      if (factor == sought) return true;
      if (factor->is_variable()) continue;
      if (depends_on(factor->a, variable) || depends_on(factor->b, variable)) return true;
    }
  }
  return false;
}

bool depends_only_on(Dim value, const Dims& variables) {
  Dims found;
  collect_variables(value, found);
  return std::ranges::all_of(found, [&](Dim variable) { return contains(variables, variable); });
}

void bind_size(Bindings& bindings, Dim variable, int64_t value) {
  const auto found = std::ranges::find(bindings, variable, &Bindings::value_type::first);
  (found != bindings.end() ? *found : bindings.emplace_back()) = {variable, value};
}

void bind_shape(Bindings& bindings, const Dims& shape, const std::vector<int64_t>& actual) {
  for (int axis = 0; axis < std::min(length(shape), length(actual)); ++axis) {
    if (shape[axis].atom() != nullptr && shape[axis].atom()->is_variable())
      bind_size(bindings, shape[axis], actual[axis]);
  }
}

Dim substitute(Dim value, const Bindings& bindings) {
  Dim total = value.offset();
  for (const Term& term : value.terms()) {
    Dim part = term.coefficient;
    for (const Atom* factor : term.factors) part = part * substitute(factor, bindings);
    total = total + part;
  }
  return recombine(total);
}

int64_t evaluate(Dim value, const Bindings& bindings) {
  return evaluate_with(value, [&](const Atom* variable) {
    const Dim* bound = find_binding(variable, bindings);
    if (bound == nullptr || !bound->is_constant()) {
      fail(ErrorCode::internal, "internal error: size {} has no value", to_dim(variable));
    }
    return bound->offset();
  });
}

std::vector<int64_t> evaluate(const Dims& values, const Bindings& bindings) {
  return transformed(values, [&](Dim value) { return evaluate(value, bindings); });
}

int64_t optimum(Dim value) {
  return evaluate_with(value, [](const Atom* variable) { return variable->range.optimum; });
}

std::optional<Dim> linear_coefficient(Dim value, Dim variable) {
  Dim coefficient = 0;
  for (Term term : value.terms()) {
    const auto found = std::ranges::find(term.factors, variable.atom());
    if (found == term.factors.end()) continue;
    term.factors.erase(found);
    coefficient = coefficient + to_dim(term);
  }
  if (depends_on(coefficient, variable) || depends_on(value - coefficient * variable, variable)) {
    return std::nullopt;
  }
  return coefficient;
}

}  // namespace taut

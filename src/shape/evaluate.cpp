// Walks over expressions: variables, substitution and evaluation.
#include <unordered_map>

#include "base/error.h"
#include "shape/intern.h"
#include "shape/table.h"

namespace taut {
namespace {

const Dim* find_binding(const Atom* atom, const Bindings& bindings) {
  for (const auto& [variable, value] : bindings) {
    if (variable.atom() == atom) return &value;
  }
  return nullptr;
}

/// `Lookup` gives a variable's value.
template <class Lookup>
class Evaluation {
 public:
  explicit Evaluation(Lookup lookup) : lookup_(lookup) {}

  int64_t run(const Dim& value) {
    bool has_long = false;
    for_each_factor(value, [&](const Atom* atom) { has_long = has_long || is_long(atom); });
    if (has_long) {
      for_each_long_atom(
          value, [this](const Atom* atom) { return !atom->is_variable() && !recall(atom); },
          [this](const Atom* atom) { remember(atom, operate(atom)); });
    }
    return sum(value);
  }

 private:
  int64_t sum(const Dim& value) const {
    int64_t total = value.offset();
    for (const Term& term : value.terms()) {
      int64_t part = term.coefficient;
      for (const Atom* factor : term.factors) {
        part = checked_product(part, factor->is_variable() ? lookup_(factor)
                                     : is_long(factor)     ? long_values_.at(factor)
                                                           : operate(factor));
      }
      total = checked_sum(total, part);
    }
    return total;
  }

  int64_t operate(const Atom* atom) const {
    return apply_operation(atom->kind, sum(atom->a), sum(atom->b)).offset();
  }

  // Each layer's sizes are made of those of the layer before, so atoms keep their recent values.
  bool recall(const Atom* atom) {
    if (long_values_.contains(atom)) return true;
    const std::vector<int64_t> arguments = transformed(stored(atom).variables, lookup_);
    const std::lock_guard lock(InternTable::mutex());
    for (const auto& [given, value] : stored(atom).known_values) {
      if (given == arguments) return long_values_.emplace(atom, value).second;
    }
    return false;
  }

  void remember(const Atom* atom, int64_t value) {
    constexpr std::size_t kMostKept = 32;  // more than the sizes that a profile is tuned at
    long_values_[atom] = value;
    std::vector<int64_t> arguments = transformed(stored(atom).variables, lookup_);
    const std::lock_guard lock(InternTable::mutex());
    auto& known = stored(atom).known_values;
    if (known.size() == kMostKept) known.erase(known.begin());
    known.emplace_back(std::move(arguments), value);
  }

  Lookup lookup_;
  std::unordered_map<const Atom*, int64_t> long_values_;
};

class Substitution {
 public:
  explicit Substitution(const Bindings& bindings) : bindings_(bindings) {}

  Dim run(const Dim& value) {
    for_each_long_atom(
        value,
        [this](const Atom* atom) {
          if (long_values_.contains(atom)) return false;
          const auto known = without_walking(atom);
          if (known) long_values_[atom] = *known;
          return !known;
        },
        [this](const Atom* atom) { long_values_[atom] = rebuilt(atom); });
    return sum(value);
  }

 private:
  Dim sum(const Dim& value) const {
    Dim total = value.offset();
    for (const Term& term : value.terms()) {
      Dim part = term.coefficient;
      for (const Atom* factor : term.factors) {
        const auto known = is_long(factor) ? long_values_.at(factor) : without_walking(factor);
        part = part * (known ? *known : rebuilt(factor));
      }
      total = total + part;
    }
    return recombine(total);
  }

  /// For a bound variable, and for a size of which no symbol is bound, or all are to numbers.
  std::optional<Dim> without_walking(const Atom* atom) const {
    if (const Dim* bound = atom->is_variable() ? find_binding(atom, bindings_) : nullptr)
      return *bound;
    if (stored(atom).indices > 0) return std::nullopt;
    bool is_unchanged = true;
    bool is_number = true;
    for (const Atom* variable : stored(atom).variables) {
      const Dim* bound = find_binding(variable, bindings_);
      is_unchanged = is_unchanged && bound == nullptr;
      is_number = is_number && bound != nullptr && bound->is_constant();
    }
    if (is_unchanged) return to_dim(atom);
    return is_number ? std::optional<Dim>(evaluate(to_dim(atom), bindings_)) : std::nullopt;
  }

  Dim rebuilt(const Atom* atom) const {
    const Dim a = sum(atom->a);
    const Dim b = sum(atom->b);
    return a == atom->a && b == atom->b ? to_dim(atom) : apply_operation(atom->kind, a, b);
  }

  const Bindings& bindings_;
  std::unordered_map<const Atom*, Dim> long_values_;
};

}  // namespace

void collect_variables(Dim value, Dims& found) {
  for_each_factor(value, [&](const Atom* factor) {
    for (const Atom* variable : stored(factor).variables) {
      if (std::ranges::find(found, variable, &Dim::atom) == found.end())
        found.push_back(to_dim(variable));
    }
  });
}

bool depends_on(Dim value, Dim variable) {
  bool found = false;
  for_each_factor(value, [&, sought = variable.atom()](const Atom* factor) {
    found = found || factor == sought || contains(stored(factor).variables, sought);
  });
  return found;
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
  return value.is_constant() ? value : Substitution(bindings).run(value);
}

int64_t evaluate(const Dim& value, const Bindings& bindings) {
  if (value.is_constant()) return value.offset();
  const auto lookup = [&](const Atom* variable) {
    const Dim* bound = find_binding(variable, bindings);
    if (bound == nullptr || !bound->is_constant()) {
      fail(ErrorCode::internal, "internal error: size {} has no value", to_dim(variable));
    }
    return bound->offset();
  };
  return Evaluation(lookup).run(value);
}

std::vector<int64_t> evaluate(const Dims& values, const Bindings& bindings) {
  return transformed(values, [&](const Dim& value) { return evaluate(value, bindings); });
}

int64_t optimum(Dim value) {
  return Evaluation([](const Atom* variable) { return variable->range.optimum; }).run(value);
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

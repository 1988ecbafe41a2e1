// Quotients and remainders. These rules are what make reshapes free in generated kernels.
#include <cstdlib>

#include "shape/dim.h"
#include "shape/intern.h"
#include "shape/table.h"

namespace taut {
namespace {

using Kind = Atom::Kind;

/// It is one of the atoms of `value`, and lasts as long as any expression that holds it.
const Atom* atom_of_kind(const Dim& value, Kind kind) {
  const Atom* atom = value.atom();
  return atom != nullptr && atom->kind == kind ? atom : nullptr;
}

std::optional<Term> divide_exactly(Term term, const Term& divisor) {
  if (term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const Atom* factor : divisor.factors) {
    const auto found = std::ranges::find(term.factors, factor);
    if (found == term.factors.end()) return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

/// The value is `quotient * divisor + rest`.
struct Split {
  Dim quotient, rest;
};

/// Takes out the whole multiples of `divisor` that can be seen in the terms.
Split split(Dim value, Dim divisor) {
  Term leading{divisor.offset(), {}};
  for (const Term& term : divisor.terms()) {
    if (term.factors.size() > leading.factors.size()) leading = term;
  }
  Split parts{0, value};
  for (const Term& term : value.terms()) {
    const auto multiple = divide_exactly(term, leading);
    if (!multiple) continue;
    const Dim rest = parts.rest - to_dim(*multiple) * divisor;
    if (complexity(rest) < complexity(parts.rest))
      parts = {parts.quotient + to_dim(*multiple), rest};
  }
  if (divisor.is_constant()) {
    const int64_t whole = floor_quotient(parts.rest.offset(), divisor.offset());
    parts = {parts.quotient + whole, parts.rest - whole * divisor};
  }
  return parts;
}

/// For a size such as x - x % n + 1, whose remainder by n is plain once x % n is x - x / n * n.
Split split_rounded(Dim value, Dim divisor) {
  Split parts = split(value, divisor);
  if (!divisor.is_constant() || has_index(value)) return parts;
  for (const Term& term : parts.rest.terms()) {
    const Atom* atom = term.factors.front();
    if (term.factors.size() != 1 || atom->kind != Kind::remainder || atom->b != divisor) continue;
    const Split other = split(parts.rest - to_dim(term) + term.coefficient * atom->a, divisor);
    if (other.rest.is_constant()) {
      return {parts.quotient + other.quotient - term.coefficient * (atom->a / divisor), other.rest};
    }
  }
  return parts;
}

bool below(Dim value, Dim limit) {
  return always_nonnegative(value) && always_at_most(value, limit - 1);
}

/// The same modulo a constant, with no coefficient above it.
Dim with_small_coefficients(Dim value, int64_t modulus) {
  std::vector<Term> terms = value.terms();
  for (Term& term : terms) {
    if (term.coefficient > modulus) term.coefficient %= modulus;
  }
  return Dim::sum(value.offset(), std::move(terms));
}

/// The greatest monomial that divides `term` and every term of `value`.
Term common_factor(Term term, Dim value) {
  term.coefficient = std::gcd(term.coefficient, value.offset());
  std::erase_if(term.factors, [&](const Atom* factor) {
    return value.offset() != 0 || factor->kind == Kind::index || factor->range.min < 0;
  });
  for (const Term& other : value.terms()) {
    term.coefficient = std::gcd(term.coefficient, other.coefficient);
    std::erase_if(term.factors, [&](const Atom* factor) {
      return std::ranges::count(other.factors, factor) == 0;
    });
  }
  term.factors.erase(std::unique(term.factors.begin(), term.factors.end()), term.factors.end());
  return term;
}

/// value = high * unit + low, with 0 <= low < unit, and divisor = units * unit.
struct Digits {
  Dim high, low, unit, units;
};

std::optional<Digits> find_digits(Dim value, Dim divisor) {
  for (const Term& term : value.terms()) {
    const Dim unit = to_dim(common_factor(term, divisor));
    if (unit == 1 || unit == divisor) continue;
    const Split parts = split(value, unit);
    if (below(parts.rest, unit)) {
      return Digits{parts.quotient, parts.rest, unit, split(divisor, unit).quotient};
    }
  }
  return std::nullopt;
}

/// The quotient of a value that `split` has already reduced.
Dim divide_rest(Dim value, Dim divisor) {
  if (below(value, divisor)) return 0;
  if (value == -1) return -1;
  if (const auto digits = find_digits(value, divisor)) return digits->high / digits->units;
  if (const Atom* inner = atom_of_kind(value - value.offset(), Kind::quotient)) {
    return (inner->a + value.offset() * inner->b) / (inner->b * divisor);
  }
  if (const Atom* inner = atom_of_kind(value, Kind::remainder)) {
    const Split modulus = split(inner->b, divisor);
    if (modulus.rest == 0) return inner->a / divisor % modulus.quotient;
  }
  const Dim quotient = make_atom(Kind::quotient, value, divisor);
  return quotient.min() == quotient.max() ? Dim(quotient.min()) : quotient;
}

/// If a term holds `x % n`, a simpler sum that joins it with the term that holds `x / n`.
std::optional<Dim> join_remainder(Dim value, const Term& term, const Atom* remainder) {
  const Dim scale = to_dim(*divide_exactly(term, {1, {remainder}}));
  const Dim quotient = remainder->a / remainder->b;
  const Dim without = value - to_dim(term);
  const Dim whole = without + scale * (remainder->a - quotient * remainder->b);
  if (complexity(whole) < complexity(without) + complexity(scale * remainder->a) &&
      complexity(whole) < complexity(value)) {
    return whole;
  }
  // x / n % m * n + x % n is x % (n * m).
  for (const Term& other : without.terms()) {
    for (const Atom* high : other.factors) {
      if (high->kind != Kind::remainder || to_dim(high) != quotient % high->b) continue;
      const Dim joined = without - scale * remainder->b * to_dim(high) +
                         scale * (remainder->a % (remainder->b * high->b));
      if (complexity(joined) < complexity(value)) return joined;
    }
  }
  return std::nullopt;
}

std::optional<Dim> join_any_remainder(Dim value) {
  for (const Term& term : value.terms()) {
    for (const Atom* factor : term.factors) {
      if (factor->kind != Kind::remainder) continue;
      if (auto joined = join_remainder(value, term, factor)) return joined;
    }
  }
  return std::nullopt;
}

}  // namespace

Dim operator/(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return floor_quotient(a.offset(), b.offset());
  if (b == 0 || a == 0) return 0;
  if (b == 1) return a;
  const Split parts = split_rounded(a, b);
  return parts.rest == 0 ? parts.quotient : parts.quotient + divide_rest(parts.rest, b);
}

Dim operator%(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return floor_remainder(a.offset(), b.offset());
  if (b == 0 || b == 1) return 0;
  const Dim rest = split_rounded(a, b).rest;
  if (rest == 0 || below(rest, b)) return rest;
  if (const auto digits = find_digits(rest, b)) {
    return digits->high % digits->units * digits->unit + digits->low;
  }
  if (const Atom* inner = atom_of_kind(rest, Kind::remainder)) {
    if (split(inner->b, b).rest == 0) return inner->a % b;
  }
  if (b.is_constant() && b.offset() > 0 && has_index(rest)) {
    if (Dim small = with_small_coefficients(rest, b.offset()); below(small, b)) return small;
  }
  // The padding up to a multiple, (n - x % n) % n, in the form that cancels when x is added.
  if (const Atom* inner = atom_of_kind(-rest, Kind::remainder)) {
    if (inner->b == b && b.is_constant() && !has_index(rest))
      return ceil_div(inner->a, b) * b - inner->a;
  }
  return make_atom(Kind::remainder, rest, b);
}

Dim ceil_div(Dim a, Dim b) { return (a + b - 1) / b; }

Dim recombine(Dim value) {
  while (const auto joined = join_any_remainder(value)) value = *joined;
  return value;
}

}  // namespace taut

// Comparisons that hold for every run, and the operations that they simplify.
#include "shape/intern.h"
#include "shape/table.h"

namespace taut {
namespace {

using Kind = Atom::Kind;

enum class Side { lower, upper };

Side opposite(Side side) { return side == Side::lower ? Side::upper : Side::lower; }

std::optional<Dim> limit(Dim value, Side side);

std::optional<Dim> limit(const Atom* atom, Side side) {
  if (stored(atom).indices == 0) return to_dim(atom);
  if (atom->kind == Kind::index || atom->kind == Kind::remainder) {
    return side == Side::lower ? Dim(0) : atom->b - 1;
  }
  // This walks the parts that have indices as a tree, so it gives up where they are many.
  constexpr int kMostIndices = 64;
  const bool is_deep = stored(atom).indices > kMostIndices;
  if (is_deep || atom->kind == Kind::broadcast ||
      (atom->kind == Kind::quotient && has_index(atom->b))) {
    return std::nullopt;
  }
  const auto a = limit(atom->a, side);
  const auto b = limit(atom->b, side);
  return a && b ? std::optional(apply_operation(atom->kind, *a, *b)) : std::nullopt;
}

/// A bound over all values of the indices, in terms of the sizes alone.
std::optional<Dim> limit(Dim value, Side side) {
  Dim total = value.offset();
  for (const Term& term : value.terms()) {
    Dim bound = term.coefficient;
    for (const Atom* factor : term.factors) {
      if (term.factors.size() > 1 && factor->range.min < 0) return std::nullopt;
      const auto part = limit(factor, term.coefficient > 0 ? side : opposite(side));
      if (!part) return std::nullopt;
      bound = bound * *part;
    }
    total = total + bound;
  }
  return total;
}

/// Writes each atom as its minimum plus a non-negative excess, which proves `a * b - b` for
/// `a >= 1` where intervals cannot.
bool nonnegative_after_shift(Dim value) {
  constexpr int kHighestDegree = 10;  // a term becomes 2 to this power of terms
  const auto is_high = [](const Term& term) { return length(term.factors) > kHighestDegree; };
  if (value.terms().size() < 2 || std::ranges::any_of(value.terms(), is_high)) return false;
  std::vector<const Atom*> atoms;
  Dim shifted = value.offset();
  for (const Term& term : value.terms()) {
    Dim part = term.coefficient;
    for (const Atom* factor : term.factors) {
      if (factor->range.min < 0 || factor->range.min > (1 << 20)) return false;
      part = part * (Dim::index(find_or_add(atoms, factor), kUnbounded) + factor->range.min);
    }
    shifted = shifted + part;
  }
  return shifted.min() >= 0;
}

bool prove_nonnegative(Dim value, int depth);

/// Splits into cases on the first minimum or maximum, or bounds the first subtracted quotient.
bool prove_by_cases(const Dim& value, int depth) {
  for (const Term& term : value.terms()) {
    const Atom* atom = term.factors.front();
    if (term.factors.size() != 1) continue;
    const auto holds_at = [&](Dim x, Dim divisor = 1) {
      return prove_nonnegative((value - to_dim(term)) * divisor + term.coefficient * x, depth - 1);
    };
    if (atom->kind == Kind::group) return holds_at(atom->a);
    if (atom->kind == Kind::min || atom->kind == Kind::max) {
      const bool either_is_enough = (atom->kind == Kind::max) == (term.coefficient > 0);
      return either_is_enough ? holds_at(atom->a) || holds_at(atom->b)
                              : holds_at(atom->a) && holds_at(atom->b);
    }
    if (atom->kind == Kind::quotient && atom->b.is_constant() && term.coefficient < 0)
      return holds_at(atom->a, atom->b);
  }
  return false;
}

/// x / n * n is at least x - n + 1, which proves that rounding up to a multiple loses nothing.
bool prove_by_rounding(const Dim& value, int depth) {
  for (const Term& term : value.terms()) {
    const Atom* atom = term.factors.front();
    if (term.factors.size() != 1 || atom->kind != Kind::quotient || atom->b != term.coefficient)
      continue;
    return term.coefficient > 0 &&
           prove_nonnegative(value - to_dim(term) + atom->a - atom->b + 1, depth - 1);
  }
  return false;
}

/// For sizes alone. It looks inside atoms at most `depth` times.
bool prove_nonnegative(Dim value, int depth) {
  if (value.min() >= 0) return true;
  if (value.max() < 0) return false;
  if (nonnegative_after_shift(value)) return true;
  return depth > 0 && (prove_by_rounding(value, depth) || prove_by_cases(value, depth));
}

/// Whether all its values leave a remainder that 1 does not.
bool is_never_one(const Dim& value) {
  int64_t step = 0;
  for (const Term& term : value.terms()) step = std::gcd(step, term.coefficient);
  return step > 1 && floor_remainder(value.offset(), step) != 1;
}

/// In a fixed order, so that the operation commutes.
Dim make_symmetric(Kind kind, Dim a, Dim b) {
  const auto key = [](Dim value) { return std::pair(value.is_constant(), value.hash()); };
  return key(a) < key(b) ? make_atom(kind, a, b) : make_atom(kind, b, a);
}

}  // namespace

bool always_nonnegative(Dim value) {
  if (value.min() >= 0) return true;
  if (value.max() < 0) return false;
  const auto least = limit(value, Side::lower);
  return least && prove_nonnegative(*least, 4);
}

Dim min(Dim a, Dim b) {
  if (a.max() <= b.min()) return a;
  if (b.max() <= a.min()) return b;
  if (always_at_most(a, b)) return a;
  return always_at_most(b, a) ? b : make_symmetric(Kind::min, a, b);
}

Dim max(Dim a, Dim b) {
  if (a.max() <= b.min()) return b;
  if (b.max() <= a.min()) return a;
  if (always_at_most(a, b)) return b;
  return always_at_most(b, a) ? a : make_symmetric(Kind::max, a, b);
}

Dim broadcast(Dim a, Dim b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.min() > 1 || a == 0) return a;
  for (const auto& [outer, inner] : {std::pair(a, b), std::pair(b, a)}) {
    // A size against that of its last element, x[-1:], which is 0 only where it is 0 itself.
    if (outer == inner - max(inner - 1, 0)) return inner;
    const Atom* atom = outer.atom();
    if (atom == nullptr || atom->is_variable() || (atom->a != inner && atom->b != inner)) continue;
    if (atom->kind == Kind::broadcast) return outer;
    // A size against a table that was sliced to it, as position embeddings are.
    if (atom->kind == Kind::min && (atom->a == inner ? atom->b : atom->a).min() > 0) return inner;
  }
  if (b.min() > 1 || b == 0) return b;
  if (a.min() == 1 && b.min() == 1) return max(a, b);
  if (is_never_one(a) != is_never_one(b)) return is_never_one(a) ? a : b;
  return make_symmetric(Kind::broadcast, a, b);
}

Dim apply_operation(Kind kind, Dim a, Dim b) {
  // clang-format off
  switch (kind) {
    case Kind::quotient: return a / b;
    case Kind::remainder: return a % b;
    case Kind::min: return min(a, b);
    case Kind::max: return max(a, b);
    case Kind::broadcast: return broadcast(a, b);
    case Kind::group: return grouped(a);
    default: return Dim::index(static_cast<int>(a.offset()), b);
  }
  // clang-format on
}

}  // namespace taut

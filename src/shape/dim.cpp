// Canonical polynomials: bounds, sums and products.
#include "shape/dim.h"

#include <tuple>

#include "base/hash.h"
#include "base/limits.h"
#include "shape/intern.h"
#include "shape/table.h"

namespace taut {
namespace {

/// An order that depends on structure alone, so that builds are reproducible.
bool precedes(const Atom* x, const Atom* y) {
  const auto key = [](const Atom* atom) {
    const int64_t number = atom->kind == Atom::Kind::index ? atom->a.offset() : 0;
    return std::tuple(atom->kind, std::string_view(atom->name), number, atom->hash);
  };
  return key(x) < key(y);
}

struct Interval {
  int64_t min, max;
};

int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, -kUnbounded, kUnbounded));
}

Interval operator+(Interval x, Interval y) {
  const bool no_min = x.min <= -kUnbounded || y.min <= -kUnbounded;
  const bool no_max = x.max >= kUnbounded || y.max >= kUnbounded;
  return {no_min ? -kUnbounded : saturate(__int128{x.min} + y.min),
          no_max ? kUnbounded : saturate(__int128{x.max} + y.max)};
}

Interval operator*(Interval x, Interval y) {
  const auto corners = {saturate(__int128{x.min} * y.min), saturate(__int128{x.min} * y.max),
                        saturate(__int128{x.max} * y.min), saturate(__int128{x.max} * y.max)};
  return {std::min(corners), std::max(corners)};
}

Interval bounds(Atom::Kind kind, const Dim& a, const Dim& b) {
  const int64_t least_divisor = std::max<int64_t>(b.min(), 1);
  const int64_t most_divisor = std::max<int64_t>(b.max(), 1);
  switch (kind) {
    case Atom::Kind::index:
      return {0, b.max() >= kUnbounded ? kUnbounded : most_divisor - 1};
    case Atom::Kind::quotient:
      return {a.min() <= -kUnbounded
                  ? -kUnbounded
                  : floor_quotient(a.min(), a.min() < 0 ? least_divisor : most_divisor),
              a.max() >= kUnbounded
                  ? kUnbounded
                  : floor_quotient(a.max(), a.max() < 0 ? most_divisor : least_divisor)};
    case Atom::Kind::remainder:
      return {0, std::min(b.max() >= kUnbounded ? kUnbounded : most_divisor - 1,
                          a.min() >= 0 ? a.max() : kUnbounded)};
    case Atom::Kind::min:
      return {std::min(a.min(), b.min()), std::min(a.max(), b.max())};
    case Atom::Kind::max:
      return {std::max(a.min(), b.min()), std::max(a.max(), b.max())};
    case Atom::Kind::group:
      return {a.min(), a.max()};
    default:
      return {std::min(a.min(), b.min()), std::max(a.max(), b.max())};
  }
}

[[noreturn]] void overflow() { fail(ErrorCode::invalid_argument, "a size overflows 64 bits"); }

}  // namespace

int64_t checked_sum(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) overflow();
  return a;
}

int64_t checked_product(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) overflow();
  return a;
}

Dim make_atom(Atom::Kind kind, Dim a, Dim b) {
  const Interval range = bounds(kind, a, b);
  const std::uint64_t hash =
      hash_combine(hash_combine(static_cast<std::uint64_t>(kind), a.hash()), b.hash());
  return InternTable::intern({kind, a, b, {}, {range.min, range.min, range.max}, hash});
}

Dim Dim::symbol(const std::string& name, SizeRange range) {
  if (range.min == range.max) return range.min;
  std::uint64_t hash = hash_bytes(name);
  for (const int64_t part : {range.min, range.optimum, range.max}) hash = hash_combine(hash, part);
  return InternTable::intern({Atom::Kind::symbol, 0, 0, name, range, hash});
}

Dim Dim::index(int number, Dim extent) {
  return extent == 1 ? Dim(0) : make_atom(Atom::Kind::index, number, extent);
}

Dim Dim::sum(int64_t offset, std::vector<Term> terms) {
  for (Term& term : terms) std::ranges::sort(term.factors, precedes);
  std::ranges::sort(terms, [](const Term& x, const Term& y) {
    return std::ranges::lexicographical_compare(x.factors, y.factors, precedes);
  });
  Polynomial polynomial;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset = checked_sum(offset, term.coefficient);
    } else if (!polynomial.terms.empty() && polynomial.terms.back().factors == term.factors) {
      int64_t& coefficient = polynomial.terms.back().coefficient;
      coefficient = checked_sum(coefficient, term.coefficient);
    } else {
      polynomial.terms.push_back(std::move(term));
    }
  }
  std::erase_if(polynomial.terms, [](const Term& term) { return term.coefficient == 0; });
  if (polynomial.terms.empty()) return offset;

  Interval total{0, 0};
  for (const Term& term : polynomial.terms) {
    Interval range{term.coefficient, term.coefficient};
    polynomial.hash = hash_combine(polynomial.hash, term.coefficient);
    for (const Atom* factor : term.factors) {
      range = range * Interval{factor->range.min, factor->range.max};
      polynomial.hash = hash_combine(polynomial.hash, factor->hash);
    }
    total = total + range;
  }
  polynomial.min = total.min;
  polynomial.max = total.max;
  return InternTable::intern(offset, std::move(polynomial));
}

int64_t Dim::min() const {
  if (is_constant()) return offset_;
  return polynomial_->min <= -kUnbounded ? -kUnbounded
                                         : saturate(__int128{polynomial_->min} + offset_);
}

int64_t Dim::max() const {
  if (is_constant()) return offset_;
  return polynomial_->max >= kUnbounded ? kUnbounded
                                        : saturate(__int128{polynomial_->max} + offset_);
}

const std::vector<Term>& Dim::terms() const {
  static const std::vector<Term> none;
  return is_constant() ? none : polynomial_->terms;
}

const Atom* Dim::atom() const {
  if (offset_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front() : nullptr;
}

std::uint64_t Dim::hash() const {
  return hash_combine(is_constant() ? 0 : polynomial_->hash, offset_);
}

Dim to_dim(const Term& term) { return Dim::sum(0, {term}); }
Dim to_dim(const Atom* atom) { return to_dim(Term{1, {atom}}); }

Dim operator+(Dim a, Dim b) {
  const int64_t offset = checked_sum(a.offset(), b.offset());
  if (a.is_constant() || b.is_constant())
    return InternTable::with_offset(a.is_constant() ? b : a, offset);
  return Dim::sum(offset, concatenated(a.terms(), b.terms()));
}

Dim operator-(Dim a) { return a * -1; }
Dim operator-(Dim a, Dim b) { return a + -b; }

Dim operator*(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return checked_product(a.offset(), b.offset());
  if (a == 1 || b == 1) return a == 1 ? b : a;
  std::vector<Term> terms;
  for (const Term& x : concatenated(a.terms(), {{a.offset(), {}}})) {
    for (const Term& y : concatenated(b.terms(), {{b.offset(), {}}})) {
      terms.push_back(
          {checked_product(x.coefficient, y.coefficient), concatenated(x.factors, y.factors)});
    }
  }
  return Dim::sum(0, std::move(terms));
}

Dim product(const Dims& factors) {
  limits::expect_axes(factors.size(),
                      std::size_t{3} * limits::kAxes);  // long ones take quadratic time
  return std::accumulate(factors.begin(), factors.end(), Dim(1), std::multiplies<>());
}

Dim grouped(Dim size) {
  // Sums over the levels of a pyramid have many terms too, but their atoms are short.
  constexpr int kMostTerms = 64;
  constexpr int kMostLongTerms = 3;
  constexpr int kHighestDegree = 8;
  bool has_long = false;
  for_each_factor(size, [&](const Atom* factor) { has_long = has_long || is_long(factor); });
  const auto is_high = [](const Term& term) { return length(term.factors) > kHighestDegree; };
  const bool is_large = length(size.terms()) > (has_long ? kMostLongTerms : kMostTerms) ||
                        std::ranges::any_of(size.terms(), is_high);
  return is_large && !has_index(size) ? make_atom(Atom::Kind::group, size, 0) : size;
}

Dims to_dims(const std::vector<int64_t>& values) { return {values.begin(), values.end()}; }

std::optional<std::vector<int64_t>> to_constants(const Dims& values) {
  if (!std::ranges::all_of(values, &Dim::is_constant)) return std::nullopt;
  return transformed(values, [](Dim value) { return value.offset(); });
}

}  // namespace taut

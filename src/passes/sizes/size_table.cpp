#include "passes/sizes/size_table.h"

#include "ir/algorithms.h"

namespace taut::passes {

Dims SizeTable::resolve(const Dims& sizes) const {
  return transformed(sizes, [&](Dim size) { return resolve(size); });
}

Dims SizeTable::device_symbols(const Dims& sizes) const {
  Dims found;
  for (const Dim& size : sizes) collect_variables(size, found);
  std::erase_if(found, [&](Dim symbol) {
    return std::ranges::count(bounds_, symbol, &Bindings::value_type::first) == 0;
  });
  return found;
}

Dim SizeTable::bound(Dim size) const {
  if (!is_on_device(size)) return size;
  const Dim high = max(interval(size).high, 0);
  return size.max() < high.max() ? min(high, size.max()) : high;
}

Dims SizeTable::bounds(const Dims& sizes) const {
  return transformed(sizes, [&](Dim size) { return bound(size); });
}

SizeTable::Interval SizeTable::interval(Dim size) const {
  if (!is_on_device(size)) return {size, size};
  Interval sum{size.offset(), size.offset()};
  for (const Term& term : size.terms()) {
    Interval product{term.coefficient, term.coefficient};
    for (const Atom* factor : term.factors) {
      const Interval own = interval(*factor);
      if (term.factors.size() > 1 && !always_nonnegative(own.low))
        fail(ErrorCode::unsupported, "size {} has no bound", size);
      product = {product.low * own.low, product.high * own.high};
    }
    if (term.coefficient < 0) std::swap(product.low, product.high);
    sum = {sum.low + product.low, sum.high + product.high};
  }
  return sum;
}

SizeTable::Interval SizeTable::interval(const Atom& atom) const {
  const Dim whole = to_dim(&atom);
  if (!is_on_device(whole)) return {whole, whole};
  if (atom.is_variable()) return {whole.min(), substitute(whole, bounds_)};
  Interval a = interval(atom.a);
  const Interval b = interval(atom.b);
  switch (atom.kind) {
    case Atom::Kind::quotient:
      if (b.low == b.high) return {a.low / b.low, a.high / b.low};
      return {min(a.low, 0), max(a.high, 0) / max(b.low, 1)};
    case Atom::Kind::remainder:
      return {0, max(b.high - 1, 0)};
    case Atom::Kind::min:
      return {min(a.low, b.low), min(a.high, b.high)};
    case Atom::Kind::max:
      return {max(a.low, b.low), max(a.high, b.high)};
    case Atom::Kind::broadcast:
      return {min(a.low, b.low), max(a.high, b.high)};
    default:
      return a;  // a group
  }
}

Value SizeValues::find(Dim size) const {
  const auto found = std::ranges::find(values_, size, &std::pair<Dim, Value>::first);
  return found != values_.end() ? found->second : Value();
}

Value SizeValues::of(Dim size) {
  if (const Value known = find(size)) return known;
  if (!table_.is_on_device(size)) return number(graph_, size);
  Value sum = size.offset() != 0 ? number(graph_, size.offset()) : Value();
  for (const Term& term : size.terms()) {
    Value product = term.coefficient != 1 ? number(graph_, term.coefficient) : Value();
    for (const Atom* factor : term.factors) product = product ? product * of(*factor) : of(*factor);
    sum = sum ? sum + product : product;
  }
  set(size, sum);
  return sum;
}

Value SizeValues::of(const Atom& atom) {
  const Dim whole = to_dim(&atom);
  if (has(whole) || !table_.is_on_device(whole)) return of(whole);
  if (atom.is_variable()) fail(ErrorCode::unsupported, "size {} is used outside its scope", whole);
  const Value a = of(atom.a);
  const Value b = of(atom.b);
  switch (atom.kind) {
    case Atom::Kind::quotient:  // it rounds down, where a map truncates
      return atom.a.min() >= 0 ? a / b : (a - wrapped(a, b)) / b;
    case Atom::Kind::remainder:
      return wrapped(a, b);
    case Atom::Kind::min:
      return minimum(a, b);
    case Atom::Kind::max:
      return maximum(a, b);
    case Atom::Kind::broadcast:
      return select(equal(a, 1), b, a);
    default:
      return a;  // a group
  }
}

}  // namespace taut::passes

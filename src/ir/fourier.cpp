#include "ir/fourier.h"

#include <bit>
#include <numbers>

#include "ir/algorithms.h"
#include "ir/control.h"

namespace taut::ir {
namespace {

Complex operator*(const Complex& a, const Complex& b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

Complex conjugate(const Complex& x) { return {x.real, -x.imaginary}; }

Complex each_part(const Complex& x, const std::function<Value(Value)>& change) {
  return {change(x.real), x.imaginary ? change(x.imaginary) : Value()};
}

/// exp(-2 pi i * steps / period) for int64 tensors. The angle is reduced exactly.
Complex root_of_unity(Value steps, Value period, DataType type) {
  const Value angle = cast(remainder(steps, period), DataType::float64) /
                      cast(period, DataType::float64) * (-2 * std::numbers::pi);
  return {cast(map(Function::cos, {angle}), type), cast(map(Function::sin, {angle}), type)};
}

/// As a product with a matrix, which is the fastest way for short rows.
Complex by_matrix(const Complex& x, Dim bins) {
  Graph& graph = x.real.graph();
  const Dim n = x.real.size(1);
  const Complex roots = root_of_unity(iota(graph, n, 0, 2) * iota(graph, bins, 1, 2),
                                      number(graph, n), x.real.element());
  const Complex result{matmul(x.real, roots.real), matmul(x.real, roots.imaginary)};
  if (!x.imaginary) return result;
  return {result.real - matmul(x.imaginary, roots.imaginary),
          result.imaginary + matmul(x.imaginary, roots.real)};
}

/// Stockham's form, for rows of 2^stages elements. Each stage doubles the length of the transforms.
Complex by_halves(const Complex& x, Dim stages) {
  const Dim n = x.real.size(1);
  const Values last =
      add_loop(x.real.graph(), stages, {x.real, x.imaginary},
               [&](Body& body, Value stage, const Values& parts) {
                 const Value half = map(Function::power, {scalar(stage, 2), stage});
                 const Value position = iota(body.graph(), n);
                 const Value source = position / (half * 2) * half + remainder(position, half);
                 const auto from = [&](Value index) {
                   return each_part({parts[0], parts[1]},
                                    [&](Value part) { return gather(part, 1, {index}); });
                 };
                 const Complex even = from(source);
                 const Complex odd = from(source + number(body.graph(), n / 2)) *
                                     root_of_unity(position, half * 2, x.real.element());
                 return Trip{{even.real + odd.real, even.imaginary + odd.imaginary}};
               });
  return {last[0], last[1]};
}

/// Bluestein's form, for any length: a convolution with a chirp, over a power of two.
Complex by_chirp(const Complex& x) {
  constexpr int kMostStages = 40;
  Graph& graph = x.real.graph();
  const Dim n = x.real.size(1);
  const Value two = number(graph, 2);
  const Value count = sum(
      cast(less(map(Function::power, {two, iota(graph, kMostStages)}), number(graph, 2 * n - 1)),
           DataType::int64),
      {0});
  const Dims found = read_sizes(concat({count, map(Function::power, {two, count})}, 0));
  const Dim padded = found[1];

  const auto chirp = [&](Value k) {
    return root_of_unity(k * k, number(graph, 2 * n), x.real.element());
  };
  const Value position = iota(graph, padded, 1, 2);
  const Complex filter = conjugate(chirp(minimum(position, number(graph, padded) - position)));
  const Complex signal = each_part(x * chirp(iota(graph, n)),
                                   [&](Value part) { return pad_axis(part, 1, 0, padded - n); });
  const Complex convolved = conjugate(
      by_halves(conjugate(by_halves(signal, found[0]) * by_halves(filter, found[0])), found[0]));
  return each_part(convolved,
                   [&](Value part) {
                     return gather(part, 1, {iota(graph, n)}) /
                            number(graph, padded, part.element());
                   }) *
         chirp(iota(graph, n));
}

}  // namespace

Complex fourier_transform(const Complex& rows, Dim bins) {
  constexpr int64_t kLongestByMatrix = 512;
  constexpr int64_t kSlightWork = 1 << 21;  // products, which take next to no time in float64 too
  const Dim n = rows.real.size(1);
  const DataType type = rows.real.element();
  const bool is_short = n.is_constant() && n.max() <= kLongestByMatrix;
  const bool is_slight = (rows.real.type().count() * (is_short ? n : 32)).max() <= kSlightWork;
  Complex x = each_part(
      rows, [&](Value part) { return is_slight ? cast(part, DataType::float64) : widen(part); });
  if (is_short) return each_part(by_matrix(x, bins), [&](Value part) { return cast(part, type); });

  if (!x.imaginary) x.imaginary = broadcast_to(scalar(x.real, 0), x.real.shape());
  const auto length = static_cast<std::uint64_t>(n.constant().value_or(0));
  x = std::has_single_bit(length) ? by_halves(x, std::countr_zero(length)) : by_chirp(x);
  return each_part(x, [&](Value part) { return cast(slice(part, 1, 0, bins), type); });
}

}  // namespace taut::ir

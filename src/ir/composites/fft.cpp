#include "ir/composites/fft.h"

#include <bit>
#include <numbers>

#include "ir/algorithms.h"
#include "ir/control.h"
#include "ir/type_rules.h"

namespace taut::ir::op {
namespace {

const CompositeRegistration<Fft> kFft;

struct Complex {
  Value real, imaginary;  ///< The second is null for a real signal.
};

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
Complex dft_by_matmul(const Complex& x, Dim bins) {
  Graph& graph = x.real.graph();
  const Dim n = x.real.size(1);
  const Complex roots = root_of_unity(iota(graph, n, 0, 2) * iota(graph, bins, 1, 2),
                                      number(graph, n), x.real.element());
  const Complex result{matmul(x.real, roots.real), matmul(x.real, roots.imaginary)};
  if (!x.imaginary) return result;
  return {result.real - matmul(x.imaginary, roots.imaginary),
          result.imaginary + matmul(x.imaginary, roots.real)};
}

/// The Stockham FFT, for rows of 2^stages elements. Each stage doubles the length of the
/// transforms.
Complex stockham_fft(const Complex& x, Dim stages) {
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

/// Bluestein's FFT, for any length: a convolution with a chirp, over a power of two.
Complex bluestein_fft(const Complex& x) {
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
  const Complex convolved = conjugate(stockham_fft(
      conjugate(stockham_fft(signal, found[0]) * stockham_fft(filter, found[0])), found[0]));
  return each_part(convolved,
                   [&](Value part) {
                     return gather(part, 1, {iota(graph, n)}) /
                            number(graph, padded, part.element());
                   }) *
         chirp(iota(graph, n));
}

bool is_short_transform(Dim n) { return n.is_constant() && n.max() <= 512; }

/// Of each row of a matrix, in n log n time.
Complex fourier_transform(const Complex& rows, Dim bins) {
  const Dim n = rows.real.size(1);
  const DataType type = rows.real.element();
  const DataType working = Fft::working_type(type, rows.real.size(0), n);
  Complex x = each_part(rows, [&](Value part) { return cast(part, working); });
  if (is_short_transform(n))
    return each_part(dft_by_matmul(x, bins), [&](Value part) { return cast(part, type); });

  if (!x.imaginary) x.imaginary = broadcast_to(scalar(x.real, 0), x.real.shape());
  const auto length = static_cast<std::uint64_t>(n.constant().value_or(0));
  x = std::has_single_bit(length) ? stockham_fft(x, std::countr_zero(length)) : bluestein_fft(x);
  return each_part(x, [&](Value part) { return cast(slice(part, 1, 0, bins), type); });
}

Value forward_transform(Value x, Dim bins) {
  const Dims batch = sublist(x.shape(), 0, x.rank() - 2);
  const auto part = [&](int i) {
    return reshape(pick(x, x.rank() - 1, i), {product(batch), x.size(-2)});
  };
  const Complex result = fourier_transform({part(0), x.size(-1) == 2 ? part(1) : Value()}, bins);
  return reshape(concat({with_axis(result.real, 2), with_axis(result.imaginary, 2)}, 2),
                 concatenated(batch, {bins, 2}));
}

}  // namespace

DataType Fft::working_type(DataType element, Dim rows, Dim n) {
  constexpr int64_t kSmallWork = 1 << 21;  // products, which take next to no time in float64 too
  const bool is_small = (rows * n * (is_short_transform(n) ? n : 32)).max() <= kSmallWork;
  return is_small ? DataType::float64 : compute_type(element);
}

Types Fft::infer(const Types& operands) const {
  const Type& x = only(operands);
  expect_valid(is_float(x.element), "it is not defined for {}", x.element);
  expect_valid(x.rank() >= 2 && (x.shape.back() == 1 || x.shape.back() == 2),
               "shape {} is not that of real or complex numbers", x.shape);
  return {shaped(x.element, concatenated(sublist(x.shape, 0, x.rank() - 2), {bins, 2}))};
}

Values Fft::decompose(const Values& operands) const {
  const Value x = operands[0];
  if (!inverse) return {forward_transform(x, bins)};
  return {conjugate_pairs(forward_transform(conjugate_pairs(x), bins)) /
          number(x.graph(), x.size(-2), x.element())};
}

}  // namespace taut::ir::op

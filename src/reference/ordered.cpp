// Operations whose elements must be taken in order.
#include <cmath>

#include "reference/kernels.h"

namespace taut::reference {

Tensor scatter(ir::Function combine, const Tensor& data, const Tensor& rows,
               const Tensor& updates) {
  return with_wide_type(data.type(), [&]<class T>(T) {
    std::vector<T> result = widened<T>(data);
    const std::vector<T> given = widened<T>(updates);
    const int64_t width = data.shape()[1];
    for (int64_t i = 0; i < updates.count(); ++i) {
      const int64_t row = integer_at(rows, i / width);
      if (row < 0 || row >= data.shape()[0]) continue;
      T& target = result[row * width + i % width];
      target = meaning<T>(combine)(given[i], target);
    }
    return Tensor(data.shape(), result).cast(data.type());
  });
}

Tensor prefix(ir::Reduction reduction, const Tensor& x) {
  return with_wide_type(x.type(), [&]<class T>(T) {
    std::vector<T> values = widened<T>(x);
    for (int64_t i = 0; i < x.count(); ++i) {
      if (i % x.shape()[1] > 0)
        values[i] = meaning<T>(combiner(reduction))(values[i - 1], values[i]);
    }
    return Tensor(x.shape(), values).cast(x.type());
  });
}

Tensor sort(const Tensor& x, bool descending) {
  return with_wide_type(x.type(), [&]<class T>(T) {
    const std::vector<T> values = widened<T>(x);
    const int64_t width = x.shape()[1];
    std::vector<int64_t> order(x.count());
    for (int64_t first = 0; first < x.count(); first += width) {
      const auto is_below = [&](int64_t a, int64_t b) {
        return !std::isnan(values[first + a]) && !(values[first + a] >= values[first + b]);
      };
      const auto row = std::span(order).subspan(first, width);
      std::iota(row.begin(), row.end(), 0);
      std::ranges::stable_sort(
          row, [&](int64_t a, int64_t b) { return descending ? is_below(b, a) : is_below(a, b); });
    }
    return Tensor(x.shape(), order);
  });
}

}  // namespace taut::reference

#include "ir/batch_sizes.h"

#include "base/error.h"

namespace taut::ir {

BatchSizes::BatchSizes(const Graph& graph, int64_t max_rows) {
  Dims leading;
  Dims all;
  for (const Value input : graph.inputs()) {
    if (input.rank() > 0) collect_variables(input.size(0), leading);
    for (const Dim& size : input.shape()) collect_variables(size, all);
  }
  if (leading.empty()) fail(ErrorCode::unsupported, "no input starts with a dynamic size");
  rows_ = Dim::symbol(leading[0].atom()->name, {1, 1, std::max<int64_t>(max_rows, 2)});
  for (const Dim& symbol : all) {
    SizeRange range = symbol.atom()->range;
    range.min = std::max<int64_t>(range.min, 1);
    bindings_.emplace_back(
        symbol, contains(leading, symbol) ? rows_ : Dim::symbol(symbol.atom()->name, range));
  }
}

int BatchSizes::varying_axis(const Dims& shape) const {
  const auto found = std::ranges::find_if(shape, [&](Dim size) { return varies(size); });
  return found == shape.end() ? -1 : static_cast<int>(found - shape.begin());
}

}  // namespace taut::ir

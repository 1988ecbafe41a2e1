#include "shape/guard.h"

namespace taut {

void check_guards(const std::vector<Guard>& guards, const Bindings& sizes) {
  for (const Guard& guard : guards) {
    if (evaluate(guard.zero, sizes) == 0) continue;
    Dims involved;
    collect_variables(guard.zero, involved);
    const auto values = transformed(
        involved, [&](Dim size) { return format("{} = {}", size, evaluate(size, sizes)); });
    fail(ErrorCode::invalid_argument, "{}, where {}", guard.rule, join(values, ", "));
  }
}

std::vector<Guard> take_decided(std::vector<Guard>& guards, const Dims& known) {
  const auto is_decided = [&](const Guard& guard) { return depends_only_on(guard.zero, known); };
  std::vector<Guard> taken;
  std::ranges::copy_if(guards, std::back_inserter(taken), is_decided);
  std::erase_if(guards, is_decided);
  return taken;
}

void bind_found_sizes(Bindings& sizes, const Dims& symbols, const std::vector<int64_t>& values) {
  for (int i = 0; i < length(symbols); ++i) {
    if (values[i] < symbols[i].min() || values[i] > symbols[i].max()) {
      fail(ErrorCode::invalid_argument, "a size that follows from the data is {}, but must be {}",
           values[i],
           symbols[i].max() >= kUnbounded
               ? format("at least {}", symbols[i].min())
               : format("from {} to {}", symbols[i].min(), symbols[i].max()));
    }
    bind_size(sizes, symbols[i], values[i]);
  }
}

}  // namespace taut

#include "ir/type.h"

#include "shape/indexing.h"

namespace taut::ir {

Dim Type::offset(const Dims& index) const {
  return flatten(permuted(index, memory_order()), permuted(shape, memory_order()));
}

std::string to_string(const Type& type) {
  const std::string layout = type.order.empty() ? "" : "{" + join(type.order, ",") + "}";
  return format("{}{}{}", short_name(type.element), type.shape, layout);
}

}  // namespace taut::ir

// A maximum or a sum over a box is one along each of its axes in turn, which reads k + k elements
// for each result rather than k * k.
#include "passes/simplify/simplify.h"

namespace taut::passes {
namespace {

Value separate_pool(Value value) {
  constexpr int64_t kFewestTaps = 25;
  constexpr int64_t kFewestReads = 1 << 24;  // with fewer, a second launch costs more
  const auto* pool = value.as<op::WindowReduce>();
  if (pool == nullptr || is_half(value.element())) return {};  // a sum would be rounded twice
  const ir::Window& whole = pool->window;
  const int rank = whole.rank();
  const int64_t taps = optimum(product(whole.size));
  const int64_t results = optimum(value.type().count());
  // Only windows that mostly overlap repeat their work.
  if (rank < 2 || taps < kFewestTaps || std::ranges::count(whole.size, 1) >= rank - 1 ||
      results < kFewestReads / taps || 2 * results < optimum(value.operand().type().count()))
    return {};
  Value x = value.operand();
  for (int axis = 0; axis < rank; ++axis) {
    ir::Window line{Dims(rank, 1), Shape(rank, 1), Shape(rank, 1), Dims(rank, 0), Dims(rank, 0)};
    line.size[axis] = whole.size[axis];
    line.strides[axis] = whole.strides[axis];
    line.dilations[axis] = whole.dilations[axis];
    line.pad_before[axis] = whole.pad_before[axis];
    line.pad_after[axis] = whole.pad_after[axis];
    if (!line.is_pointwise()) x = x.graph().add(op::WindowReduce{pool->reduction, line}, {x});
  }
  return x;
}

}  // namespace

void separate_pools(Graph& graph) { rewrite_and_simplify(graph, separate_pool); }

}  // namespace taut::passes

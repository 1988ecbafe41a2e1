// Exporters repeat a matmul's right operand where NumPy would broadcast it: a table of positions
// for each sequence, or a head of keys for each of its queries' heads.
#include "ir/views.h"
#include "passes/simplify/simplify.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

/// How many times a chain of views shows each element of its base, by its broadcasts.
Dim repetitions(Value view) {
  Dim count = 1;
  for (; is_view(view); view = view.operand()) {
    if (!ir::is_any<op::Broadcast>(view) || view.operand().rank() == 0) continue;
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (view.operand().size(axis) == 1) count = count * view.size(axis);
    }
  }
  return count;
}

bool is_same_along(Value view, const Dims& shape, int axis) {
  const Dims index = index_variables(shape);
  return std::ranges::none_of(base_index(view, reshape_index(index, shape, view.shape())),
                              [&](Dim part) { return depends_on(part, index[axis]); });
}

Value move_repeats(Value dot) {
  if (!ir::is_any<op::Dot>(dot) || dot.operand(1).rank() == 2) return {};
  const auto [batch, m, n, k] = dot_sizes(dot);
  const Dim repeats = repetitions(dot.operand(1));
  if (repeats == 1 || repeats.min() <= 0 || !always_divisible(batch, repeats)) return {};
  const Dim distinct = batch / repeats;
  // The batch is [repeats, distinct], or [distinct, repeats].
  for (const int axis : {0, 1}) {
    const Dims split = axis == 0 ? Dims{repeats, distinct} : Dims{distinct, repeats};
    if (!is_same_along(dot.operand(1), concatenated(split, {k, n}), axis)) continue;
    const Axes order = axis == 0 ? Axes{1, 0, 2, 3} : Axes{0, 1, 2, 3};
    const Value left = transpose(reshape(dot.operand(0), concatenated(split, {m, k})), order);
    const Value right = slice(reshape(dot.operand(1), concatenated(split, {k, n})), axis, 0, 1);
    const Value product =
        rebuild(dot, {reshape(left, {distinct, repeats * m, k}), reshape(right, {distinct, k, n})});
    return reshape(transpose(reshape(product, {distinct, repeats, m, n}), order), dot.shape());
  }
  return {};
}

}  // namespace

void move_batch_to_rows(Graph& graph) { rewrite_and_simplify(graph, move_repeats); }

}  // namespace taut::passes

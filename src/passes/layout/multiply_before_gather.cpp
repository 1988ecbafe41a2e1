// Relative position embeddings (Shaw et al., 2018) gather a row of a small table for each pair of a
// query and a key, and multiply the query by it. Each query needs only its products with the table.
#include "ir/views.h"
#include "passes/simplify/simplify.h"
#include "shape/indexing.h"

namespace taut::passes {
namespace {

/// Whether each column of the dot's right operand is one whole row of its base.
bool has_rows_as_columns(Value dot) {
  const Value right = dot.operand(1);
  const Dims shape = dot_sizes(dot).right();
  const Dims index = index_variables(shape);
  Dims source = base_index(right, reshape_index(index, shape, right.shape()));
  if (source.back() != index[1]) return false;
  source.pop_back();
  return std::ranges::none_of(source, [&](Dim part) { return depends_on(part, index[1]); });
}

Value gather_products(Value dot) {
  constexpr int64_t kLeastSaving = 2;
  if (!ir::is_any<op::Dot>(dot) || !is_float(dot.element())) return {};
  const Value rows = view_base(dot.operand(1));
  if (!ir::is_any<op::Gather>(rows) || rows.as<op::Gather>()->axis != 0 ||
      length(rows.node().operands) != 2 || rows.operand().rank() != 2)
    return {};
  const Value table = rows.operand();
  const auto [batch, m, n, k] = dot_sizes(dot);
  if (table.size(1) != k || k.min() < 2 || optimum(n) < kLeastSaving * optimum(table.size(0)) ||
      !has_rows_as_columns(dot))
    return {};

  // The same views, of each row's number in place of its elements.
  const Value numbers = reshape(rows.operand(1), concatenated(rows.operand(1).shape(), {1}));
  const Value viewed = rebuild_views(dot.operand(1), rows, broadcast_to(numbers, rows.shape()));
  const Value chosen = slice(reshape(viewed, {batch, k, n}), 1, 0, 1);
  const Value products =
      rebuild(dot, {reshape(dot.operand(0), {batch, m, k}), transpose_matrices(table)});
  Graph& graph = dot.graph();
  return reshape(gather(products, 0, {iota(graph, batch, 0, 3), iota(graph, m, 1, 3), chosen}),
                 dot.shape());
}

}  // namespace

void multiply_before_gather(Graph& graph) { rewrite_and_simplify(graph, gather_products); }

}  // namespace taut::passes

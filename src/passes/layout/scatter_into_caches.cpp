// A cache update decomposes into one kernel over the whole cache. As a scatter it touches only the
// new rows, provided that it runs in place, as it does in a state.
#include "passes/layout/scatter_into_caches.h"

#include <unordered_set>

#include "ir/algorithms.h"
#include "ir/composites/cache_update.h"
#include "passes/passes.h"

namespace taut::passes {
namespace {

Value as_scatter(Value update) {
  const auto& [axis, circular] = *update.as<op::CacheUpdate>();
  const Value cache = update.operand(0);
  Graph& graph = cache.graph();
  const Dims outer = sublist(cache.shape(), 0, axis);
  const Dim width = product(sublist(cache.shape(), axis + 1, cache.rank()));
  Dims shape = cache.shape();
  shape[axis] = update.operand(1).size(axis);
  const Value rows = broadcast_to(update.operand(1), shape);
  const Dims places = concatenated(outer, {shape[axis]});

  const Value starts = update.operand(2);
  const Value capacity = number(graph, cache.size(axis));
  Value position =
      iota(graph, shape[axis], axis, axis + 1) +
      (starts.rank() == 0 ? starts : reshape(starts, sublist(starts.shape(), 0, axis + 1)));
  if (circular) position = wrapped(position, capacity);
  const Value line = reshape(iota(graph, product(outer)), concatenated(outer, {1}));
  const Value targets =
      select(less(position, 0) | less_equal(capacity, position), -1, line * capacity + position);
  const Value scattered =
      graph.add(op::Scatter{}, {reshape(cache, {product(outer) * cache.size(axis), width}),
                                flattened(broadcast_to(targets, places)),
                                reshape(rows, {product(places), width})});
  return reshape(scattered, cache.shape());
}

/// Whether it writes whole rows and nothing else, of a cache that is an input.
bool writes_only_rows(Value value) {
  const auto* update = value.as<op::CacheUpdate>();
  if (update == nullptr || value.node().operands.size() != 3 ||
      !ir::is_any<op::Input>(value.operand(0)))
    return false;
  const Dims& starts = value.operand(2).shape();
  return starts.empty() || product(sublist(starts, update->axis, length(starts))) == 1;
}

}  // namespace

void scatter_into_caches(Graph& graph, const std::vector<State>& states) {
  std::unordered_set<Value> updates;
  for (const ir::Output& output : graph.outputs()) {
    if (std::ranges::count(states, output.name, &State::output) > 0 &&
        writes_only_rows(output.value))
      updates.insert(output.value);
  }
  if (updates.empty()) return;
  graph.rewrite([&](Value value) { return updates.contains(value) ? as_scatter(value) : Value(); });
  simplify(graph);
}

}  // namespace taut::passes

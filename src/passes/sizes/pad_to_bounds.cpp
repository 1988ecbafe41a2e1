#include "base/log.h"
#include "ir/algorithms.h"
#include "passes/precision/overflow_checks.h"
#include "passes/sizes/padded_block.h"

namespace taut::passes {
namespace {

/// A cast stays last, where the check for an overflow of a narrowed output looks for it.
Value densely_flattened(SizeValues& sizes, Padded x) {
  const Dim count = product(x.shape);
  if (!ir::is_any<op::Cast>(x.value)) return reshape_padded(sizes, x, {count});
  const DataType type = x.value.element();
  x.value = x.value.operand();
  return cast(reshape_padded(sizes, x, {count}), type);
}

std::optional<BoundedGraph> pad_graph(const Graph& graph, const BoundOptions& options) {
  BoundedGraph made{std::make_unique<Graph>(), {}, {}};
  made.graph->reserve_size_name(graph.make_scratch()->fresh_size({}).atom()->name);
  Padding padding(options);
  PaddedBlock block(padding, graph, *made.graph);
  block.add_nodes();
  if (!padding.has_padded()) return std::nullopt;

  Dims& symbols = made.device_sizes.symbols;
  for (int i = 0; const auto& [name, old] : graph.outputs()) {
    Padded output = block.output(i);
    made.outputs.push_back({name, {old.element(), output.shape}});
    const Dims own = padding.table().device_symbols(output.shape);
    if (!own.empty() && contains(options.state_outputs, i))
      fail(ErrorCode::unsupported, "the shape of state {} follows from data", quote(name));
    for (const Dim& symbol : own) find_or_add(symbols, symbol);
    if (!own.empty()) {
      made.graph->set_origins(old.node().origins);
      output.value =
          padding.protect(*made.graph, [&] { return densely_flattened(block.sizes(), output); });
    }
    if (casts_behind(output.value).size() < casts_behind(old).size())
      fail(ErrorCode::unsupported, "output {} could not be checked for overflow", quote(name));
    made.graph->add_output(name, output.value);
    made.device_sizes.capacities.push_back(output.value.type().count());
    ++i;
  }
  if (!symbols.empty()) {
    const Values values =
        transformed(symbols, [&](Dim symbol) { return reshape(block.sizes().of(symbol), {1}); });
    made.graph->add_output("", concat(values, 0));
  }
  made.graph->set_origins({});
  made.graph->remove_unused_nodes();
  return made;
}

}  // namespace

std::optional<BoundedGraph> pad_to_bounds(const Graph& graph, const BoundOptions& options) {
  if (std::ranges::none_of(graph.nodes(),
                           [](const auto& node) { return ir::is_for_host(node->op); }))
    return std::nullopt;
  try {
    return pad_graph(graph, options);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::internal) throw;
    log(Severity::verbose, "the host finds the sizes that follow from data: {}", error.what());
    return std::nullopt;
  }
}

}  // namespace taut::passes
